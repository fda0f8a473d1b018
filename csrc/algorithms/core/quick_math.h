// Roots and quotients of normal numbers, to about a unit in the last place. On a GPU they are on
// the critical path of every iteration, so there they leave out the library's special cases.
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
