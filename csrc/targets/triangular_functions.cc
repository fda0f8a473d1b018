#include "algorithms/ops/sylvester.h"
#include "algorithms/ops/triangular_logarithm.h"
#include "algorithms/ops/triangular_root.h"
#include "jaxkernels/operation.h"
#include "registry/specs/matrix_functions.h"

JK_REGISTER_OPERATION(kTrsqrt, TriangularRootOperation);
JK_REGISTER_OPERATION(kTrlog, TriangularLogarithmOperation);
JK_REGISTER_OPERATION(kTrsyl, SylvesterOperation);
