// The Host kernels behind the matrix functions.
#pragma once

#include "host/isa.h"
#include "host/tuning.h"
#include "registry/specs/matrix_functions.h"

namespace jaxkernels {

// Measured as those in tuning.h were.
inline constexpr Crossovers kExponentialCrossovers{6, 64};
// The triangular kernels have no LAPACK form: beyond these they take one matrix at a time.
inline constexpr Crossovers kTriangularFunctionCrossovers{24, 256};

enum class MatrixFunction { kExponential, kExponentialDerivative, kRoot, kLogarithm, kSylvester };

template <Isa>
void MatrixFunctionInLanes(const Call& call, MatrixFunction function);

void ExponentialWithBlas(const Call& call, bool derivative);

}  // namespace jaxkernels
