#include "host/schur.h"

#include <algorithm>

#include "registry/specs/schur.h"

namespace jaxkernels {
namespace {

void RunGehrd(const Call& call) {
  const HessenbergProblem problem{call.dtype,           call.batch,
                                  call.Size('n'),       call.operands[0].data,
                                  call.results[0].data, call.results[1].data};
  if (problem.n == 0) return;
  HessenbergWithLapack(problem, *call.threads);
}

void RunGees(const Call& call) {
  const SchurProblem problem{call.dtype,
                             call.batch,
                             call.Size('n'),
                             call.Size('p') > 0,
                             call.operands[0].data,
                             call.results[0].data,
                             call.results[1].data,
                             call.results[2].As<int32_t>()};
  if (problem.n == 0) {
    std::fill_n(problem.status, call.batch, 0);
    return;
  }
  SchurWithLapack(problem, *call.threads);
}

void RunGeev(const Call& call) {
  const EigProblem problem{call.dtype,           call.batch,
                           call.Size('n'),       call.Size('p') > 0,
                           call.Size('q') > 0,   call.operands[0].data,
                           call.results[0].data, call.results[1].data,
                           call.results[2].data, call.results[3].As<int32_t>()};
  if (problem.n == 0) {
    std::fill_n(problem.status, call.batch, 0);
    return;
  }
  EigWithLapack(problem, *call.threads);
}

const Registration registrations[] = {{kGehrd, RunGehrd}, {kGees, RunGees}, {kGeev, RunGeev}};

}  // namespace
}  // namespace jaxkernels
