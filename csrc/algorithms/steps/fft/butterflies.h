// Fourier transforms of a few points. Each reads all its inputs as in(r) before it gives the first
// output to out(k, value), so it can work in place.
#pragma once

#include "algorithms/core/matrix.h"
#include "algorithms/steps/fft/plan.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
using FftFactor = fft::Factor<LaneScalar<V>>;

template <class V>
JK_INLINE Complex<V> Times(Complex<V> x, FftFactor<V> w) {
  return {x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re};
}

// a + i b and a - i b.
template <class V>
JK_INLINE Complex<V> PlusI(Complex<V> a, Complex<V> b) {
  return {a.re - b.im, a.im + b.re};
}
template <class V>
JK_INLINE Complex<V> MinusI(Complex<V> a, Complex<V> b) {
  return {a.re + b.im, a.im - b.re};
}

// Four points, given the sums and differences of points 0 and 2, and of points 1 and 3.
template <class T, class Out>
JK_INLINE void FinishFour(T even_sum, T even_difference, T odd_sum, T odd_difference, Out&& out) {
  out(0, even_sum + odd_sum);
  out(2, even_sum - odd_sum);
  out(1, MinusI(even_difference, odd_difference));
  out(3, PlusI(even_difference, odd_difference));
}

template <class V, class In, class Out>
JK_INLINE void EightPoints(In&& in, Out&& out) {
  using T = Complex<V>;
  T sums[4], differences[4];
  For(0, Fixed<4>{}, [&](int r) JK_LAMBDA {
    T low = in(r), high = in(r + 4);
    sums[r] = low + high;
    differences[r] = low - high;
  });
  FinishFour(sums[0] + sums[2], sums[0] - sums[2], sums[1] + sums[3], sums[1] - sums[3],
             [&](int k, T value) JK_LAMBDA { out(2 * k, value); });

  // The odd frequencies: differences[r] turned by r eighths of a circle.
  constexpr auto kHalfRoot = static_cast<LaneScalar<V>>(0.70710678118654752440);
  T apart = differences[1] - differences[3], together = differences[1] + differences[3];
  FinishFour(MinusI(differences[0], differences[2]), PlusI(differences[0], differences[2]),
             MinusI(apart, together) * kHalfRoot, MinusI(together, apart) * kHalfRoot,
             [&](int k, T value) JK_LAMBDA { out(2 * k + 1, value); });
}

// An odd number of points. Points r and radix - r meet cosines through their sum and sines through
// their difference, and frequencies k and radix - k share both products.
template <class V, class Half, class In, class Out>
JK_INLINE void OddPoints(Half half, const FftFactor<V>* roots, In&& in, Out&& out) {
  using T = Complex<V>;
  constexpr int kCapacity = (kIsFixed<Half> ? fft::kLargestUnrolledRadix : fft::kLargestRadix) / 2;
  const int radix = 2 * half + 1;
  T sums[kCapacity], differences[kCapacity];
  T first = in(0), total = first;
  For(0, half, [&](int r) JK_LAMBDA {
    T low = in(r + 1), high = in(radix - 1 - r);
    sums[r] = low + high;
    differences[r] = low - high;
    total = total + sums[r];
  });
  out(0, total);

  const auto frequencies = [&](int k, auto count) JK_LAMBDA {
    T even[count.value], odd[count.value];
    For(0, count, [&](int i) JK_LAMBDA {
      even[i] = first + sums[0] * roots[(k + i) * half].re;
      odd[i] = differences[0] * roots[(k + i) * half].im;
    });
    For(1, half, [&](int r) JK_LAMBDA {
      For(0, count,
          [&](int i) JK_LAMBDA { even[i] = even[i] + sums[r] * roots[(k + i) * half + r].re; });
      For(0, count, [&](int i) JK_LAMBDA {
        odd[i] = odd[i] + differences[r] * roots[(k + i) * half + r].im;
      });
    });
    For(0, count, [&](int i) JK_LAMBDA {
      out(k + i + 1, PlusI(even[i], odd[i]));
      out(radix - 1 - k - i, MinusI(even[i], odd[i]));
    });
  };
  if constexpr (kIsFixed<Half>) {
    For(0, half, [&](int k) JK_LAMBDA { frequencies(k, Fixed<1>{}); });
  } else {
    // Three at a time fill the registers. The last three may overlap those before them.
    for (int k = 0; k < half; k += 3) frequencies(Min(k, half - 3), Fixed<3>{});
  }
}

template <class V, class Radix, class In, class Out>
JK_INLINE void Butterfly(Radix radix, const FftFactor<V>* roots, In&& in, Out&& out) {
  if constexpr (!kIsFixed<Radix>) {
    OddPoints<V>(radix / 2, roots, in, out);
  } else if constexpr (Radix::value == 2) {
    Complex<V> a = in(0), b = in(1);
    out(0, a + b);
    out(1, a - b);
  } else if constexpr (Radix::value == 4) {
    Complex<V> a = in(0), b = in(1), c = in(2), d = in(3);
    FinishFour(a + c, a - c, b + d, b - d, out);
  } else if constexpr (Radix::value == 8) {
    EightPoints<V>(in, out);
  } else {
    OddPoints<V>(Fixed<Radix::value / 2>{}, roots, in, out);
  }
}

}  // namespace jaxkernels::inline JK_ISA
