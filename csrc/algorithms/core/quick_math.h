// Roots and quotients, which on a GPU are on the critical path of every iteration. The quick ones
// take only normal numbers, and are right to about a unit in the last place.
#pragma once

#include "algorithms/core/lane.h"

namespace jaxkernels::inline JK_ISA {

#ifdef __CUDA_ARCH__
JK_INLINE float QuickInverseRoot(float x) {
  float y;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return fmaf(fmaf(-x * y, y, 1), 0.5f * y, y);
}

JK_INLINE double QuickInverseRoot(double x) {
  double y;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y * y, 1.0);
  return fma(fma(error, 0.375, 0.5), y * error, y);
}

JK_INLINE float QuickReciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

JK_INLINE double QuickReciprocal(double x) {
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y, 1.0);
  return fma(fma(error, error, error), y, y);
}
#else
template <class V>
JK_INLINE V QuickInverseRoot(V x) {
  return Splat<V>(1) / Sqrt(x);
}

template <class V>
JK_INLINE V QuickReciprocal(V x) {
  return Splat<V>(1) / x;
}
#endif

// Within little more than half a unit, so that its errors have no bias.
template <class V>
JK_INLINE V RoundedReciprocal(V x) {
  const V y = QuickReciprocal(x);
  return kOnGpu && sizeof(V) == 4 ? y + y * (Splat<V>(1) - x * y) : y;
}

// x / divisor, given the rounded reciprocal. Zeros, infinities and NaN need no correction.
template <class V>
JK_INLINE V CorrectedQuotient(V x, V divisor, V reciprocal) {
  const V rough = x * reciprocal;
  const V corrected = std::fma(std::fma(-divisor, rough, x), reciprocal, rough);
  return Abs(corrected) > V{} ? corrected : rough;
}

// x / divisor, for any numbers. A GPU's own division branches, so that no two can overlap or share
// a reciprocal. This has the same bits, but for the last if x or the result is nearly subnormal.
template <class V>
JK_INLINE V Quotient(V x, V divisor) {
#ifdef __CUDA_ARCH__
  constexpr V kFar = sizeof(V) == 4 ? 0x1p100 : 0x1p1000, kStep = sizeof(V) == 4 ? 0x1p32 : 0x1p64;
  const V scale = Abs(divisor) < 1 / kFar ? kStep : Abs(divisor) > kFar ? 1 / kStep : 1;
  const V scaled = divisor * scale;
  V estimate;
  if constexpr (sizeof(V) == 4) {
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(scaled));
  } else {
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(scaled));
  }
  const V close = sizeof(V) == 4 ? estimate : QuickReciprocal(scaled);
  const V refined = std::fma(std::fma(-scaled, close, V{1}), close, close);
  return CorrectedQuotient(x * scale, scaled, refined == refined ? refined : estimate);
#else
  return x / divisor;
#endif
}

// The root of zero may be NaN.
template <class V>
JK_INLINE V QuickRoot(V x) {
  return kOnGpu ? x * QuickInverseRoot(x) : Sqrt(x);
}

template <class V>
JK_INLINE V QuickQuotient(V x, V divisor) {
  return kOnGpu ? x * QuickReciprocal(divisor) : x / divisor;
}

}  // namespace jaxkernels::inline JK_ISA
