#include "registry/specs/banded.h"

#include "algorithms/ops/band_cholesky.h"
#include "algorithms/ops/band_lu.h"
#include "algorithms/ops/tridiagonal_eigh.h"
#include "algorithms/ops/tridiagonal_form.h"
#include "algorithms/ops/tridiagonal_solve.h"
#include "jaxkernels/operation.h"

JK_REGISTER_OPERATION(kGtsv, TridiagonalSolveOperation);
JK_REGISTER_OPERATION(kGbtrf, BandLuOperation);
JK_REGISTER_OPERATION(kGbtrs, BandLuSolveOperation);
JK_REGISTER_OPERATION(kPbtrf, BandCholeskyOperation);
JK_REGISTER_OPERATION(kPbtrs, BandCholeskySolveOperation);
JK_REGISTER_OPERATION(kStev, TridiagonalEighOperation);
JK_REGISTER_OPERATION(kSytrd, TridiagonalFormOperation);
