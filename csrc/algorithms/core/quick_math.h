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

// x / divisor, for any numbers. A GPU's own division branches, so that no two can overlap or share
// a reciprocal, and a fused kernel has few warps to hide that. There this takes the same steps with
// no branch, and can differ in the last bit if x or the result is nearly subnormal.
template <class V>
JK_INLINE V Quotient(V x, V divisor) {
#ifdef __CUDACC_RTC__
  constexpr V kFar = sizeof(V) == 4 ? 0x1p100 : 0x1p1000, kStep = sizeof(V) == 4 ? 0x1p32 : 0x1p64;
  const V scale = Abs(divisor) < 1 / kFar ? kStep : Abs(divisor) > kFar ? 1 / kStep : 1;
  x *= scale, divisor *= scale;
  V estimate, close;
  if constexpr (sizeof(V) == 4) {
    close = estimate = QuickReciprocal(divisor);
  } else {
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(divisor));
    // Without this last bit, the reciprocal of 1 - eps would be rounded wrongly.
    close = __hiloint2double(__double2hiint(estimate), 1);
    const V error = fma(-divisor, close, V{1});
    close = fma(fma(error, error, error), close, close);
  }
  // Zeros, infinities and NaN need no correction, and would turn it into NaN.
  const V refined = fma(fma(-divisor, close, V{1}), close, close);
  const V reciprocal = Abs(refined) < Infinity<V>() ? refined : estimate, rough = x * reciprocal;
  // The correction decides whether it overflows.
  const V start = Abs(rough) > Limits<V>::kMax ? copysign(Limits<V>::kMax, rough) : rough;
  const V corrected = fma(fma(-divisor, start, x), reciprocal, start);
  return Abs(corrected) > 0 ? corrected : rough;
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
