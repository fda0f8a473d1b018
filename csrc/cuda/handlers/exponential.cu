#include "algorithms/ops/exponential.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "registry/specs/matrix_functions.h"

namespace jaxkernels {
namespace {

template <class T>
using AnyOrder = ExponentialOperation<T>;

template <bool kDerivative>
void Run(const Call& call) {
  NoteLimitOnOrder(call, call.Size('n'));
  RunOperation<kExpm, AnyOrder>(call, kDerivative);
}

const Registration registrations[] = {{kExpm, Run<false>}, {kExpmFrechet, Run<true>}};

}  // namespace
}  // namespace jaxkernels
