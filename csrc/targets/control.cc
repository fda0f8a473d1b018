#include "registry/specs/control.h"

#include "algorithms/ops/balance.h"
#include "algorithms/ops/reorder_schur.h"
#include "algorithms/ops/stein.h"
#include "jaxkernels/operation.h"

JK_REGISTER_OPERATION(kGebal, BalanceOperation);
JK_REGISTER_OPERATION(kTrstein, SteinOperation);
JK_REGISTER_OPERATION(kTrsen, ReorderSchurOperation);
