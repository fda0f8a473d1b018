// The exponential, logarithm and square root of a number. On the negative real axis, the last two
// take the value from above, whatever the sign of the imaginary zero.
#pragma once

#include "algorithms/core/complex.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
JK_OUTLINE T Exp(T z) {
  RealOf<T> re = Re(z), im = Im(z);
  for (int lane = 0; lane < kWidthOf<T>; ++lane) {
    const ScalarOf<T> size = std::exp(LaneAt(re, lane));
    LaneAt(re, lane) = size;
    if constexpr (kIsComplex<T>) {
      const ScalarOf<T> angle = LaneAt(im, lane);
      LaneAt(re, lane) *= std::cos(angle);
      LaneAt(im, lane) = angle == 0 ? angle : size * std::sin(angle);
    }
  }
  return FromParts<T>(re, im);
}

template <class V>
JK_OUTLINE Complex<V> Log(Complex<V> z) {
  for (int lane = 0; lane < kWidthOf<V>; ++lane) {
    const LaneScalar<V> re = LaneAt(z.re, lane), im = LaneAt(z.im, lane);
    LaneAt(z.re, lane) = std::log(std::hypot(re, im));
    LaneAt(z.im, lane) = std::atan2(im == 0 ? LaneScalar<V>{} : im, re);
  }
  return z;
}

template <class V>
JK_INLINE Complex<V> PrincipalRoot(Complex<V> z) {
  const V unit = PowerOfTwoBelow(Sqrt(AbsMax(z))), scale = InversePowerOfTwo(unit);
  Complex<V> scaled = z * scale * scale;
  const V larger = Sqrt((Abs(scaled.re) + Sqrt(AbsSquared(scaled))) * Splat<V>(0.5)) * unit;
  const V smaller = Select(larger == V{}, V{}, Abs(z.im) / (larger + larger));
  const Mask<V> left = z.re < V{};
  const V im = Select(left, larger, smaller);
  return {Select(left, smaller, larger), Select(z.im < V{}, -im, im)};
}

}  // namespace jaxkernels::inline JK_ISA
