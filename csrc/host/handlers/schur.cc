#include "host/schur.h"

#include "algorithms/core/status.h"
#include "host/operation.h"
#include "registry/specs/schur.h"

namespace jaxkernels {
namespace {

// LAPACK can stall on entries of wildly different sizes, where our own iteration does not.
template <const Spec& kSpec>
void RetryUnconverged(const Call& call, const int32_t* status) {
  for (int64_t i = 0; i < call.batch; ++i) {
    if (status[i] == kStatusUnconverged) RunInLanes<Isa::kScalar, kSpec>(call.OneMember(i));
  }
}

void RunGehrd(const Call& call) {
  if (TryInLanes<kGehrd>(call, kHessenbergCrossovers, call.Size('n'))) return;
  const HessenbergProblem problem{call.dtype,           call.batch,
                                  call.Size('n'),       call.operands[0].data,
                                  call.results[0].data, call.results[1].data};
  HessenbergWithLapack(problem, *call.threads);
}

void RunGees(const Call& call) {
  if (TryInLanes<kGees>(call, kSchurCrossovers, call.Size('n'))) return;
  const SchurProblem problem{call.dtype,
                             call.batch,
                             call.Size('n'),
                             call.Size('p') > 0,
                             call.operands[0].data,
                             call.results[0].data,
                             call.results[1].data,
                             call.results[2].As<int32_t>()};
  SchurWithLapack(problem, *call.threads);
  RetryUnconverged<kGees>(call, problem.status);
}

void RunGeev(const Call& call) {
  if (TryInLanes<kGeev>(call, kSchurCrossovers, call.Size('n'))) return;
  const EigProblem problem{call.dtype,           call.batch,
                           call.Size('n'),       call.Size('p') > 0,
                           call.Size('q') > 0,   call.operands[0].data,
                           call.results[0].data, call.results[1].data,
                           call.results[2].data, call.results[3].As<int32_t>()};
  EigWithLapack(problem, *call.threads);
  RetryUnconverged<kGeev>(call, problem.status);
}

const Registration registrations[] = {{kGehrd, RunGehrd}, {kGees, RunGees}, {kGeev, RunGeev}};

}  // namespace
}  // namespace jaxkernels
