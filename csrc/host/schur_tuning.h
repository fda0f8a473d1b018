// The thresholds of the Hessenberg, Schur and eig targets, measured on an AMD Zen 3 with GCC 12.
#pragma once

#include "host/tuning.h"

namespace jaxkernels {

inline constexpr Crossovers kHessenbergCrossovers{32, 128};
inline constexpr Crossovers kSchurCrossovers{128, 192};

// Eigenvectors whose residual exceeds this many times n eps |a| are computed again without scaling.
inline constexpr double kEigResidualLimit = 6;

// Rough times for one matrix in a lane.
constexpr double HessenbergNanoseconds(DType dtype, double n) {
  return Nanoseconds(dtype, 4 * n * n, 2 * n * n * n);
}
constexpr double SchurNanoseconds(DType dtype, double n) {
  return Nanoseconds(dtype, 24 * n * n, 12 * n * n * n);
}

}  // namespace jaxkernels
