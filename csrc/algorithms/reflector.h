// Householder reflectors and plane rotations, safe from overflow and underflow at any scale.
#pragma once

#include "algorithms/summation.h"

namespace jaxkernels::inline JK_ISA {

// `x`, negated where `sign` has its sign bit set.
template <class V>
JK_INLINE V TimesSignOf(V x, V sign) {
  using Bits = LaneBits<V>;
  return BitCast<V>(BitCast<Bits>(x) ^ (BitCast<Bits>(sign) & BitCast<Bits>(-V{})));
}

// The power of two that brings `magnitude` into [1, 2), as far as a normal number can.
template <class V>
JK_INLINE V UnitScale(V magnitude) {
  return InversePowerOfTwo(PowerOfTwoBelow(magnitude));
}

// c + a b, in an order that contracts to fused multiply-adds.
template <class T>
JK_INLINE T PlusProduct(T c, T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {c.re + a.re * b.re - a.im * b.im, c.im + a.re * b.im + a.im * b.re};
  } else {
    return c + a * b;
  }
}

// H = I - tau v v^H with v[0] = 1, such that H^H (head, tail) = (beta, 0). As in LAPACK, beta is
// real and opposite in sign to Re(head), unless the vector has that form already: then tau is 0.
template <class T>
struct Reflector {
  T tau;
  RealOf<T> beta;
  RealOf<T> scale;
  T factor;

  // The entry of v for an entry of the tail. The product of the two factors could be subnormal.
  JK_INLINE T VectorEntry(T entry) const { return entry * scale * factor; }
};

// The scale for a vector whose tail has `tail_max` as its largest AbsMax.
template <class T>
JK_INLINE RealOf<T> ReflectorScale(T head, RealOf<T> tail_max) {
  return UnitScale(Max(AbsMax(head), tail_max));
}

// `tail_squares` is the sum of AbsSquared(entry * ReflectorScale(head, tail_max)) over the tail.
template <class T>
JK_INLINE Reflector<T> ReflectorFromSums(T head, RealOf<T> tail_max, RealOf<T> tail_squares) {
  using V = RealOf<T>;
  const V power = PowerOfTwoBelow(Max(AbsMax(head), tail_max)), scale = InversePowerOfTwo(power);
  T scaled = head * scale;
  // The squares can underflow, and the maximum can miss a NaN.
  const Mask<V> identity = tail_max + tail_squares + Abs(Im(head)) == V{};
  const V norm = TimesSignOf(Sqrt(AbsSquared(scaled) + tail_squares), Re(head));
  T pivot = scaled + FromParts<T>(norm);
  T tau, factor;
  if constexpr (kIsComplex<T>) {
    tau = {pivot.re / norm, pivot.im / norm};
    factor = Conj(pivot) * (Splat<V>(1) / AbsSquared(pivot));
  } else {
    tau = pivot / norm;
    factor = Splat<V>(1) / pivot;
  }
  return {Select(identity, T{}, tau), Select(identity, Re(head), -norm * power), scale,
          Select(identity, T{}, factor)};
}

// The reflector for entries [first, end) of a strided vector. Overwrites the tail with that of v,
// and leaves the head alone.
template <bool kLong = false, class T, class Size>
JK_INLINE Reflector<T> MakeReflector(T* x, ptrdiff_t stride, int first, Size end) {
  using V = RealOf<T>;
  T head = x[first * stride];
  V tail_max{}, tail_squares[1] = {};
  For(first + 1, end, [&](int i) JK_LAMBDA { tail_max = Max(tail_max, AbsMax(x[i * stride])); });
  const V scale = ReflectorScale(head, tail_max);
  Accumulate<kLong>(tail_squares, first + 1, end,
                    [&](int i) JK_LAMBDA { tail_squares[0] += AbsSquared(x[i * stride] * scale); });
  Reflector<T> reflector = ReflectorFromSums(head, tail_max, tail_squares[0]);
  For(first + 1, end,
      [&](int i) JK_LAMBDA { x[i * stride] = reflector.VectorEntry(x[i * stride]); });
  return reflector;
}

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
