// The arithmetic of Gaussian elimination where exact cancellation matters. A fused multiply-add
// keeps the rounding error of a multiplier such as 1/3, so that [1 2; 3 6] gets a pivot of 1e-16.
// LAPACK loses it again, since it rounds a sum of products before subtracting that from the entry.
#pragma once

#include "algorithms/core/matrix.h"

namespace jaxkernels::inline JK_ISA {

// A pivot may be only a rounding error if it is this many times eps of what it was computed from.
inline constexpr int kDoubtfulPivot = 1024;

// a b, rounded before anything else is done with it. A compiler can fuse only the added zero.
template <class V>
JK_INLINE V RoundedProduct(V a, V b) {
#if defined(__x86_64__) && !defined(__FMA__) && !defined(__CUDACC__)
  return a * b;
#else
  return a * b + V{};
#endif
}

template <class V>
JK_INLINE Complex<V> RoundedProduct(Complex<V> a, Complex<V> b) {
  return {RoundedProduct(a.re, b.re) - RoundedProduct(a.im, b.im),
          RoundedProduct(a.re, b.im) + RoundedProduct(a.im, b.re)};
}

// For a pivot that is not zero. It is exactly 1 if the entry equals the pivot.
template <class T>
JK_INLINE T Multiplier(T entry, T pivot) {
  if constexpr (kIsComplex<T>) {
    const RealOf<T> scale = InversePowerOfTwo(PowerOfTwoBelow(AbsMax(pivot)));
    T unit = pivot * scale, product = RoundedProduct(entry * scale, Conj(unit));
    const RealOf<T> squared = RoundedProduct(unit, Conj(unit)).re;
    return {product.re / squared, product.im / squared};
  } else {
    return Quotient(entry, pivot);
  }
}

// What is `left` of an `entry`, or zero if that is below the entry's last place.
template <class T>
JK_INLINE T Significant(T left, T entry) {
  using V = RealOf<T>;
  const auto part = [](V x, V size) JK_LAMBDA {
    return Select(Abs(x) < size * Splat<V>(Limits<LaneScalar<V>>::kEpsilon / 2), V{}, x);
  };
  if constexpr (kIsComplex<T>) {
    // The parts share their rounding errors, but a far smaller one keeps its own accuracy.
    const V larger = AbsMax(entry), eight = Splat<V>(8);
    return {part(left.re, Min(larger, Abs(entry.re) * eight)),
            part(left.im, Min(larger, Abs(entry.im) * eight))};
  } else {
    return part(left, Abs(entry));
  }
}

// Entry (i, j) after k steps, given the first k columns of L and rows of U in `a`, of order n.
// Taking the products off one by one, unlike LAPACK, always cancels equal rows.
template <class T, class Size>
JK_INLINE T Eliminated(Matrix<T> a, int i, int j, int k, Size n) {
  T entry = a(i, j), left = entry;
  if constexpr (kIsFixed<Size>) {
    For(0, n, [&](int p) JK_LAMBDA {
      if (p < k) left = left - RoundedProduct(a(i, p), a(p, j));
    });
  } else {
    JK_ROLLED
    for (int p = 0; p < k; ++p) left = left - RoundedProduct(a(i, p), a(p, j));
  }
  // One difference of real numbers is significant already.
  return k > (kIsComplex<T> ? 0 : 1) ? Significant(left, entry) : left;
}

}  // namespace jaxkernels::inline JK_ISA
