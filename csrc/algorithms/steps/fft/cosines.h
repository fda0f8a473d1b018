// Cosine and sine transforms of types 1 to 4, each by one Fourier transform. They replace the n
// reals in `x` by their sums.
#pragma once

#include "algorithms/steps/fft/folding.h"

namespace jaxkernels::inline JK_ISA {

// Between Prepare and Finish, the caller transforms the plan's `length` entries of `work`, leaving
// each frequency at its position. `work` has one more entry than that.
template <class V, class Plan, class Team = SerialTeam>
class CosineTransform {
  using Scalar = LaneScalar<V>;
  using T = Complex<V>;
  using Size = decltype(Plan::length);

 public:
  JK_INLINE CosineTransform(const fft::Cosines<Scalar>& kind, const Plan& plan, V* x, T* work,
                            Team team = {})
      : kind_(kind), plan_(plan), n_(kind.n), x_(x), work_(work), team_(team) {}

  // Whether Prepare leaves no imaginary parts. Finish then reads only half of the spectrum.
  JK_INLINE bool IsReal() const { return n_ % 2 == 1 && kind_.type % 2 == 0; }

  // Sines are cosines with one side reversed, and alternating signs on the other.
  JK_OUTLINE void Prepare() const {
    if (kind_.type == 1) return kind_.sine ? ExtendOddly() : ExtendEvenly();
    if (kind_.sine) kind_.type == 2 ? Alternate() : Reverse();
    if (kind_.type == 2) return Interleave([](Size, V entry) JK_LAMBDA { return entry; });
    kind_.type == 3 ? PrepareThird() : PrepareFourth();
  }

  JK_OUTLINE void Finish() const {
    if (kind_.type == 1 || (kind_.type == 2 && n_ % 2 == 0)) UnfoldSpectrum(team_, plan_, work_);
    if (kind_.type == 1) return FinishFirst();
    kind_.type == 2 ? FinishSecond() : kind_.type == 3 ? FinishThird() : FinishFourth();
    if (kind_.sine) kind_.type == 2 ? Reverse() : Alternate();
  }

 private:
  JK_INLINE const T& At(Size k) const { return work_[plan_.positions[k]]; }
  JK_INLINE FftFactor<V> Turn(Size k) const { return plan_.turns[k]; }
  JK_INLINE Size Interleaved(Size j) const { return 2 * j < n_ ? 2 * j : 2 * (n_ - j) - 1; }
  JK_INLINE void Each(int begin, Size end, auto&& body) const {
    ForEachPoint(team_, begin, end, body);
  }

  JK_INLINE void Alternate() const {
    Each(0, n_ / 2, [x = x_](Size j) JK_LAMBDA { x[2 * j + 1] = -x[2 * j + 1]; });
  }

  JK_INLINE void Reverse() const {
    Each(0, n_ / 2, [x = x_, n = n_](Size j) JK_LAMBDA { Exchange(x[j], x[n - 1 - j]); });
  }

  // The first type is half of the Fourier transform of 2 (n - 1) reals, or for sines 2 (n + 1).
  JK_INLINE void ExtendEvenly() const {
    const Size last = n_ - 1;
    V *const x = x_, *const extended = reinterpret_cast<V*>(work_);
    if (team_.Rank() == 0) {
      extended[0] = x[0] * (2 * kind_.input_ends);
      extended[last] = x[last] * (2 * kind_.input_ends);
    }
    Each(1, last, [&](Size j) JK_LAMBDA { extended[j] = extended[2 * last - j] = x[j]; });
  }

  JK_INLINE void ExtendOddly() const {
    const Size n = n_;
    V *const x = x_, *const extended = reinterpret_cast<V*>(work_);
    if (team_.Rank() == 0) extended[0] = extended[n + 1] = V{};
    Each(0, n, [&](Size j) JK_LAMBDA {
      extended[j + 1] = -x[j];
      extended[2 * n + 1 - j] = x[j];
    });
  }

  JK_INLINE void FinishFirst() const {
    const Scalar half = kind_.scale / 2;
    V* const x = x_;
    if (kind_.sine) return Each(0, n_, [&](Size k) JK_LAMBDA { x[k] = At(k + 1).im * half; });
    if (team_.Rank() == 0) {
      x[0] = At(0).re * half * kind_.output_ends;
      x[n_ - 1] = At(n_ - 1).re * half * kind_.output_ends;
    }
    Each(1, n_ - 1, [&](Size k) JK_LAMBDA { x[k] = At(k).re * half; });
  }

  // With the even entries first and the odd ones reversed after them, the cosines are those of a
  // Fourier transform of length n (Makhoul, 1980).
  JK_INLINE void Interleave(auto&& with_sign) const {
    T* const work = work_;
    const auto entry = [&, x = x_](Size j) JK_LAMBDA { return with_sign(j, x[Interleaved(j)]); };
    if (n_ % 2) return Each(0, n_, [&](Size j) JK_LAMBDA { work[j] = {entry(j), V{}}; });
    Each(0, n_ / 2, [&](Size j) JK_LAMBDA { work[j] = {entry(2 * j), entry(2 * j + 1)}; });
  }

  JK_INLINE void FinishSecond() const {
    const Size n = n_;
    const Scalar scale = kind_.scale;
    V* const x = x_;
    if (team_.Rank() == 0) x[0] = At(0).re * scale * kind_.output_ends;
    Each(1, n / 2 + 1, [&](Size k) JK_LAMBDA {
      const T turned = Times(At(k), Turn(2 * k));
      x[n - k] = turned.im * -scale;
      x[k] = turned.re * scale;
    });
  }

  // The third is the transpose of the second.
  JK_INLINE void PrepareThird() const {
    const Size n = n_;
    const V* const x = x_;
    T* const work = work_;
    if (team_.Rank() == 0) work[0] = {x[0] * (2 * kind_.input_ends), V{}};
    Each(1, n / 2 + 1, [&](Size k) JK_LAMBDA {
      const T turned = Times(T{x[k], x[n - k]}, Turn(2 * k));
      work[k] = turned;
      if (n % 2) work[n - k] = Conj(turned);
    });
    if (n % 2 == 0) FoldSpectrum(team_, plan_, work);
  }

  JK_INLINE void FinishThird() const {
    const Scalar half = kind_.scale / 2;
    V* const x = x_;
    if (n_ % 2) return Each(0, n_, [&](Size j) JK_LAMBDA { x[Interleaved(j)] = At(j).re * half; });
    Each(0, n_ / 2, [&](Size j) JK_LAMBDA {
      const T pair = At(j);
      x[Interleaved(2 * j)] = pair.re * half;
      x[Interleaved(2 * j + 1)] = pair.im * half;
    });
  }

  JK_INLINE void PrepareFourth() const {
    const Size n = n_;
    if (n % 2) {
      // Alternating signs shift the frequencies by n / 2, which makes the odd halves whole.
      return Interleave([n](Size j, V entry)
                            JK_LAMBDA { return (j % 2 == 1) != (2 * j >= n) ? -entry : entry; });
    }
    Each(0, n / 2, [&, x = x_, work = work_](Size j) JK_LAMBDA {
      work[j] = Times(T{x[2 * j], x[n - 1 - 2 * j]}, Turn(4 * j + 1));
    });
  }

  JK_INLINE void FinishFourth() const {
    const Size n = n_;
    const Scalar scale = kind_.scale;
    V* const x = x_;
    if (n % 2) {
      return Each(0, n, [&](Size k) JK_LAMBDA {
        const T sum = 2 * k + 1 < n ? Conj(At(n / 2 - k)) : At(k - n / 2);
        x[k] = Times(sum, Turn(2 * k + 1)).re * scale;
      });
    }
    Each(0, n / 2, [&](Size k) JK_LAMBDA {
      const T turned = Times(At(k), Turn(4 * k));
      x[2 * k] = turned.re * scale;
      x[n - 1 - 2 * k] = turned.im * -scale;
    });
  }

  const fft::Cosines<Scalar>& kind_;
  const Plan& plan_;
  const Size n_;
  V* const x_;
  T* const work_;
  const Team team_;
};

}  // namespace jaxkernels::inline JK_ISA
