#include "host/exponential.h"

#include "host/operation.h"
#include "registry/specs/matrix_functions.h"

namespace jaxkernels {
namespace {

template <const Spec& kSpec, bool kDerivative>
void Run(const Call& call) {
  if (TryInLanes<kSpec>(call, kExponentialCrossovers, call.Size('n'))) return;
  ExponentialWithBlas(call, kDerivative);
}

const Registration registrations[] = {{kExpm, Run<kExpm, false>},
                                      {kExpmFrechet, Run<kExpmFrechet, true>}};

}  // namespace
}  // namespace jaxkernels
