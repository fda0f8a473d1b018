#include "algorithms/ops/exponential.h"

#include "host/lanes/driver.h"
#include "registry/specs/matrix_functions.h"

namespace jaxkernels {
namespace {

void Exponentiate(const Call& call, bool derivative) {
  WithElement(call.dtype, [&]<class S>() {
    // Only these types repay the build time of unrolling.
    if constexpr (!kIsComplex<S> && JK_VECTOR_BYTES >= 32) {
      if (const int n = call.Size('n'); !derivative && n >= 2 && n <= kLargestUnrolled) {
        return WithFixed<2, kLargestUnrolled>(n, [&]<class Size>(Size) {
          RunOperationOf<S, ExponentialOperation<Lanes<S>, Size>>(call, false);
        });
      }
    }
    RunOperationOf<S, ExponentialOperation<Lanes<S>>>(call, derivative);
  });
}

}  // namespace

template <>
void RunInLanes<kIsa, kExpm>(const Call& call) {
  Exponentiate(call, false);
}

template <>
void RunInLanes<kIsa, kExpmFrechet>(const Call& call) {
  Exponentiate(call, true);
}

}  // namespace jaxkernels
