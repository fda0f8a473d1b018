#include "registry/specs/rank.h"

#include "algorithms/ops/cholesky_update.h"
#include "algorithms/ops/condition.h"
#include "algorithms/ops/ldl.h"
#include "algorithms/ops/pivoted_cholesky.h"
#include "algorithms/ops/pivoted_qr.h"
#include "jaxkernels/operation.h"

JK_REGISTER_OPERATION(kCholeskyUpdate, CholeskyUpdateOperation);
JK_REGISTER_OPERATION(kGeqp3, PivotedQrOperation);
JK_REGISTER_OPERATION(kPstrf, PivotedCholeskyOperation);
JK_REGISTER_OPERATION(kGecon, ConditionOperation);
JK_REGISTER_OPERATION(kLdl, LdlOperation);
