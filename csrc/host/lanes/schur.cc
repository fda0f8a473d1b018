#include "registry/specs/schur.h"
#include "algorithms/ops/eig.h"
#include "algorithms/ops/hessenberg.h"
#include "host/lanes/driver.h"

namespace jaxkernels {

template <>
void RunInLanes<kIsa, kGehrd>(const Call& call) {
  RunOperation<kGehrd, HessenbergOperation>(call);
}

template <>
void RunInLanes<kIsa, kGees>(const Call& call) {
  RunOperation<kGees, SchurOperation>(call, call.Size('n') >= kSmallestLoggedSweep);
}

template <>
void RunInLanes<kIsa, kGeev>(const Call& call) {
  RunOperation<kGeev, EigOperation>(call, call.Size('n') >= kSmallestLoggedSweep);
}

}  // namespace jaxkernels
