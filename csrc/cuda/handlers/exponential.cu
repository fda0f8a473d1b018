#include "algorithms/ops/exponential.h"
#include "cuda/runtime/driver.h"
#include "registry/specs/matrix_functions.h"

namespace jaxkernels {
namespace {

template <class T>
using AnyOrder = ExponentialOperation<T>;

template <bool kDerivative>
void Run(const Call& call) {
  if (call.forecast && call.Size('n') > tuning::kLargestOrder) {  // It would run, but slowly.
    const std::string side = std::to_string(tuning::kLargestOrder);
    call.forecast->limit = "the CUDA kernel takes matrices up to " + side + "x" + side;
  }
  RunOperation<kExpm, AnyOrder>(call, kDerivative);
}

const Registration registrations[] = {{kExpm, Run<false>}, {kExpmFrechet, Run<true>}};

}  // namespace
}  // namespace jaxkernels
