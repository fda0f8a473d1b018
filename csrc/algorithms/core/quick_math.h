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

// x / divisor, given its rounded reciprocal. These are the steps of a GPU's own division.
template <class V>
JK_INLINE V CorrectedQuotient(V x, V divisor, V reciprocal) {
  constexpr V kLeast = sizeof(V) == 4 ? 0x1p-100 : 0x1p-960;  // With an exact remainder.
  const V rough = x * reciprocal;
  const V corrected = std::fma(std::fma(-divisor, rough, x), reciprocal, rough);
  const bool is_usual = (Abs(x) > kLeast) & (Abs(corrected) > kLeast);
  if (is_usual | ((x == 0) & (rough == 0))) [[likely]] {
    return is_usual ? corrected : rough;
  }
  return x / divisor;
}

// x / divisor. In a fused kernel, unlike the GPU's own, several share the work on one divisor, and
// a zero does not take the slow path.
template <class V>
JK_INLINE V Quotient(V x, V divisor) {
#ifdef __CUDACC_RTC__
  V close;
  if constexpr (sizeof(V) == 4) {
    close = QuickReciprocal(divisor);
  } else {
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(close) : "d"(divisor));
    // Without this last bit, the reciprocal of 1 - eps would be rounded wrongly.
    close = __hiloint2double(__double2hiint(close), 1);
    const V error = std::fma(-divisor, close, V{1});
    close = std::fma(std::fma(error, error, error), close, close);
  }
  return CorrectedQuotient(x, divisor, std::fma(std::fma(-divisor, close, V{1}), close, close));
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
