// Roots and reciprocals of normal numbers, to about a unit in the last place. They are on the
// critical path of every iteration, so they leave out the library's special cases.
#pragma once

#include <cuda_runtime.h>

#include "algorithms/lane.h"

namespace jaxkernels {

__device__ __forceinline__ float InverseRoot(float x) {
#ifdef __CUDA_ARCH__
  float y;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return fmaf(fmaf(-x * y, y, 1), 0.5f * y, y);
#else
  return 1 / Sqrt(x);
#endif
}

__device__ __forceinline__ double InverseRoot(double x) {
#ifdef __CUDA_ARCH__
  double y;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y * y, 1.0);
  return fma(fma(error, 0.375, 0.5), y * error, y);
#else
  return 1 / Sqrt(x);
#endif
}

template <class R>
__device__ __forceinline__ R Root(R x) {
  return x * InverseRoot(x);
}

__device__ __forceinline__ float Reciprocal(float x) {
#ifdef __CUDA_ARCH__
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
#else
  return 1 / x;
#endif
}

__device__ __forceinline__ double Reciprocal(double x) {
#ifdef __CUDA_ARCH__
  double y;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  const double error = fma(-x, y, 1.0);
  return fma(fma(error, error, error), y, y);
#else
  return 1 / x;
#endif
}

}  // namespace jaxkernels
