// Cosine and sine transforms of types 1 to 4, each by one Fourier transform. They replace the n
// reals in `x` by their sums, with a weight of `scale` on every term, the first and last included.
#pragma once

#include "algorithms/steps/fft/transforms.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
class CosineTransforms {
  using Scalar = LaneScalar<V>;
  using T = Complex<V>;

 public:
  // `work` has FftWorkspace(plan) entries.
  CosineTransforms(const fft::Plan<Scalar>& plan, int64_t n, Scalar scale, T* work)
      : plan_(plan), n_(n), scale_(scale), work_(work) {}

  // Half of the Fourier transform of the even extension. The plan is for 2 (n - 1) reals.
  JK_OUTLINE void FirstCosine(V* x) const {
    const int64_t last = n_ - 1;
    V* const extended = reinterpret_cast<V*>(work_);
    extended[0] = x[0] + x[0];
    extended[last] = x[last] + x[last];
    for (int64_t j = 1; j < last; ++j) extended[j] = extended[2 * last - j] = x[j];
    TransformEvenReal(plan_, work_);
    const Scalar half = scale_ / 2;
    for (int64_t k = 0; k <= last; ++k) x[k] = At(k).re * half;
  }

  // Likewise of the odd extension, of 2 (n + 1) reals.
  JK_OUTLINE void FirstSine(V* x) const {
    const int64_t n = n_;
    V* const extended = reinterpret_cast<V*>(work_);
    extended[0] = extended[n + 1] = V{};
    for (int64_t j = 0; j < n; ++j) {
      extended[j + 1] = -x[j];
      extended[2 * n + 1 - j] = x[j];
    }
    TransformEvenReal(plan_, work_);
    const Scalar half = scale_ / 2;
    for (int64_t k = 0; k < n; ++k) x[k] = At(k + 1).im * half;
  }

  // The other plans are for Signal::kCosine. With the even entries first and the odd ones reversed
  // after them, the cosines are those of a Fourier transform of length n (Makhoul, 1980).
  JK_OUTLINE void Second(V* x) const {
    const int64_t n = n_;
    const Scalar scale = scale_;
    TransformInterleaved(x, [](int64_t, V entry) JK_LAMBDA { return entry; });
    x[0] = At(0).re * scale;
    for (int64_t k = 1; 2 * k <= n; ++k) {
      const T turned = Times(At(k), Turn(2 * k));
      x[n - k] = turned.im * -scale;
      x[k] = turned.re * scale;
    }
  }

  // The transpose of the second.
  JK_OUTLINE void Third(V* x) const {
    const int64_t n = n_;
    const Scalar half = scale_ / 2;
    work_[0] = {x[0] + x[0], V{}};
    for (int64_t k = 1; 2 * k <= n; ++k) work_[k] = Times(T{x[k], x[n - k]}, Turn(2 * k));
    if (n % 2) {
      TransformOddHermitian(plan_, work_);
      for (int64_t j = 0; j < n; ++j) x[Interleaved(j)] = At(j).re * half;
      return;
    }
    TransformEvenHermitian(plan_, work_);
    for (int64_t j = 0; j < n; j += 2) {
      x[Interleaved(j)] = At(j / 2).re * half;
      x[Interleaved(j + 1)] = At(j / 2).im * half;
    }
  }

  JK_OUTLINE void Fourth(V* x) const {
    const int64_t n = n_;
    const Scalar scale = scale_;
    if (n % 2) {
      // Alternating signs shift the frequencies by n / 2, which makes the odd halves whole.
      TransformInterleaved(x, [n](int64_t j, V entry) JK_LAMBDA {
        return (j % 2 == 1) != (2 * j >= n) ? -entry : entry;
      });
      for (int64_t k = 0; k < n; ++k) {
        const T sum = 2 * k + 1 < n ? Conj(At(n / 2 - k)) : At(k - n / 2);
        x[k] = Times(sum, Turn(2 * k + 1)).re * scale;
      }
      return;
    }
    for (int64_t j = 0; 2 * j < n; ++j) {
      work_[j] = Times(T{x[2 * j], x[n - 1 - 2 * j]}, Turn(4 * j + 1));
    }
    TransformComplex(plan_, work_);
    for (int64_t k = 0; 2 * k < n; ++k) {
      const T turned = Times(At(k), Turn(4 * k));
      x[2 * k] = turned.re * scale;
      x[n - 1 - 2 * k] = turned.im * -scale;
    }
  }

 private:
  JK_INLINE const T& At(int64_t k) const { return work_[plan_.positions[k]]; }
  JK_INLINE FftFactor<V> Turn(int64_t k) const { return plan_.turns[k]; }
  JK_INLINE int64_t Interleaved(int64_t j) const { return 2 * j < n_ ? 2 * j : 2 * (n_ - j) - 1; }

  // Leaves the half spectrum of signed_entry(j, x[Interleaved(j)]).
  JK_INLINE void TransformInterleaved(const V* x, auto&& signed_entry) const {
    const int64_t n = n_;
    const auto entry = [&](int64_t j) JK_LAMBDA { return signed_entry(j, x[Interleaved(j)]); };
    if (n % 2) {
      for (int64_t j = 0; j < n; ++j) work_[j] = {entry(j), V{}};
      TransformOddReal(plan_, work_);
    } else {
      for (int64_t j = 0; j < n; j += 2) work_[j / 2] = {entry(j), entry(j + 1)};
      TransformEvenReal(plan_, work_);
    }
  }

  const fft::Plan<Scalar>& plan_;
  const int64_t n_;
  const Scalar scale_;
  T* const work_;
};

}  // namespace jaxkernels::inline JK_ISA
