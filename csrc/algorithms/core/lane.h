// The vocabulary of lane types. A lane type V holds one real number for each of several matrices:
// a GCC vector on Host, or a plain float or double for a single matrix or a CUDA thread.
// Arithmetic, comparisons (giving masks) and `&`, `|`, `!` on masks are the built-in operators.
// Indices and statuses are held in lanes of the same real type, so one mask type serves for all.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "algorithms/core/config.h"

namespace jaxkernels::inline JK_ISA {

// Width 1; host/lanes/simd.h specialises it for vectors.
template <class V>
struct LaneOps {
  static_assert(std::is_floating_point_v<V>);
  using Scalar = V;
  using Bits = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
  static constexpr int kWidth = 1;
  static JK_INLINE V Sqrt(V x) { return std::sqrt(x); }
  static JK_INLINE bool Any(bool mask) { return mask; }
};

template <>
struct LaneOps<int> {
  using Scalar = int;
  static constexpr int kWidth = 1;
};

template <class Scalar>
struct Limits;

template <>
struct Limits<float> {
  static constexpr int kFractionBits = 23, kExponentBias = 127;
  static constexpr float kEpsilon = 0x1p-23f, kMin = 0x1p-126f, kMax = 0x1.fffffep127f;
};

template <>
struct Limits<double> {
  static constexpr int kFractionBits = 52, kExponentBias = 1023;
  static constexpr double kEpsilon = 0x1p-52, kMin = 0x1p-1022, kMax = 0x1.fffffffffffffp1023;
};

template <class V>
using LaneScalar = typename LaneOps<V>::Scalar;
template <class V>
using LaneBits = typename LaneOps<V>::Bits;
template <class V>
using Mask = decltype(V{} < V{});
// An index for each lane of V, with the same masks. One lane does better with an integer.
template <class V>
using LaneIndex = std::conditional_t<LaneOps<V>::kWidth == 1, int, V>;

template <class To, class From>
JK_INLINE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// `value` in every lane. Subtracting zero keeps the sign of a zero, so it compiles to nothing.
template <class V, class Number>
JK_INLINE V Splat(Number value) {
  return static_cast<LaneScalar<V>>(value) - V{};
}

template <class V>
JK_INLINE LaneScalar<V>& LaneAt(V& x, int lane) {
  return reinterpret_cast<LaneScalar<V>*>(&x)[lane];
}

// 0, 1, 2 and so on.
template <class V>
JK_INLINE V LaneNumbers() {
  LaneScalar<V> numbers[LaneOps<V>::kWidth];
  JK_UNROLL
  for (int lane = 0; lane < LaneOps<V>::kWidth; ++lane) numbers[lane] = lane;
  return BitCast<V>(numbers);
}

template <class M, class V>
JK_INLINE V Select(M mask, V yes, V no) {
  return mask ? yes : no;
}

template <class T>
JK_INLINE void Exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

template <class V>
JK_INLINE bool Any(Mask<V> mask) {
  return LaneOps<V>::Any(mask);
}

template <class V>
JK_INLINE V Sqrt(V x) {
  return LaneOps<V>::Sqrt(x);
}

// Both return `b` if either argument is NaN.
template <class V>
JK_INLINE constexpr V Max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
JK_INLINE constexpr V Min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
JK_INLINE V Abs(V x) {
  if constexpr (LaneOps<V>::kWidth == 1) {
    return std::fabs(x);
  } else {
    return BitCast<V>(BitCast<LaneBits<V>>(x) & ~BitCast<LaneBits<V>>(-V{}));
  }
}

// `x`, negated where `sign` has its sign bit set.
template <class V>
JK_INLINE V TimesSignOf(V x, V sign) {
  using Bits = LaneBits<V>;
  return BitCast<V>(BitCast<Bits>(x) ^ (BitCast<Bits>(sign) & BitCast<Bits>(-V{})));
}

template <class V>
JK_INLINE V Infinity() {
  return Splat<V>(INFINITY);
}
template <class V>
JK_INLINE V NotANumber() {
  return Splat<V>(NAN);
}

// The power of two at or below `magnitude`, clamped so that it and its reciprocal are normal.
template <class V>
JK_INLINE V PowerOfTwoBelow(V magnitude) {
  constexpr LaneScalar<V> kMin = Limits<LaneScalar<V>>::kMin;
  const V power = BitCast<V>(BitCast<LaneBits<V>>(magnitude) & BitCast<LaneBits<V>>(Infinity<V>()));
  return Min(Max(power, Splat<V>(kMin)), Splat<V>(1 / kMin));
}

// 1 / power, for a result of PowerOfTwoBelow.
template <class V>
JK_INLINE V InversePowerOfTwo(V power) {
  const auto one = BitCast<LaneBits<V>>(Splat<V>(1));
  return BitCast<V>(one + one - BitCast<LaneBits<V>>(power));
}

// The power of two that brings `magnitude` into [1, 2), as far as a normal number can.
template <class V>
JK_INLINE V UnitScale(V magnitude) {
  return InversePowerOfTwo(PowerOfTwoBelow(magnitude));
}

// log2(power), for a result of PowerOfTwoBelow. Adding 2^kFractionBits lines an integer up with
// the low bits of a float, which converts between the two on any instruction set.
template <class V>
JK_INLINE V Log2OfPower(V power) {
  using L = Limits<LaneScalar<V>>;
  const V shifter = Splat<V>(1 / L::kEpsilon);
  const auto biased = BitCast<LaneBits<V>>(power) >> L::kFractionBits;
  return BitCast<V>(biased | BitCast<LaneBits<V>>(shifter)) - shifter - Splat<V>(L::kExponentBias);
}

// 2^exponent, for an integer in the range of normal numbers.
template <class V>
JK_INLINE V PowerOfTwo(V exponent) {
  using L = Limits<LaneScalar<V>>;
  const V shifted = exponent + Splat<V>(1 / L::kEpsilon + L::kExponentBias);
  return BitCast<V>(BitCast<LaneBits<V>>(shifted) << L::kFractionBits);
}

}  // namespace jaxkernels::inline JK_ISA
