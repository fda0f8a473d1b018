// Plane rotations, safe from overflow and underflow at any scale.
#pragma once

#include "algorithms/core/complex.h"

namespace jaxkernels::inline JK_ISA {

// sqrt(a^2 + b^2).
template <class V>
JK_INLINE V Hypot(V a, V b) {
  const V power = PowerOfTwoBelow(Max(Abs(a), Abs(b))), scale = InversePowerOfTwo(power);
  return Sqrt(AbsSquared(a * scale) + AbsSquared(b * scale)) * power;
}

// The plane rotation (x, y) -> (c x + s y, c y - s x).
template <class V>
struct Rotation {
  V c, s;

  template <class T>
  JK_INLINE void Apply(T& x, T& y) const {
    T rotated = x * c + y * s;
    y = y * c - x * s;
    x = rotated;
  }
};

// The rotation that takes (f, g) to (length, 0), with length >= 0. For (0, 0) it is the identity.
template <class V>
JK_INLINE Rotation<V> MakeRotation(V f, V g, V& length) {
  const V power = PowerOfTwoBelow(Max(Abs(f), Abs(g))), scale = InversePowerOfTwo(power);
  const V x = f * scale, y = g * scale, norm = Sqrt(x * x + y * y);
  const Mask<V> zero = norm == V{};
  length = norm * power;
  return {Select(zero, Splat<V>(1), x / norm), Select(zero, V{}, y / norm)};
}

}  // namespace jaxkernels::inline JK_ISA
