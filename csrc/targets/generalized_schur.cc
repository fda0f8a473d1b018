#include "algorithms/ops/generalized_schur.h"

#include "algorithms/ops/pencil_vectors.h"
#include "jaxkernels/operation.h"
#include "registry/specs/control.h"

JK_REGISTER_OPERATION(kGges, GeneralizedSchurOperation);
JK_REGISTER_OPERATION(kTgsen, GeneralizedReorderOperation);
JK_REGISTER_OPERATION(kTgevc, PencilVectorsOperation);
