#include "host/schur.h"

#include <algorithm>

#include "host/schur_tuning.h"
#include "registry/specs/schur.h"

namespace jaxkernels {
namespace {

void RunGehrd(const Call& call) {
  const HessenbergProblem problem{call.dtype,           call.batch,
                                  call.Size('n'),       call.operands[0].data,
                                  call.results[0].data, call.results[1].data};
  if (problem.n == 0) return;
  const auto lanes = ChooseLanes(kHessenbergCrossovers, call.dtype, call.batch, problem.n);
  if (!lanes) return HessenbergWithLapack(problem, *call.threads);
  WithIsa(*lanes, [&]<Isa kIsa>() { HessenbergInLanes<kIsa>(problem, *call.threads); });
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
  const auto lanes = ChooseLanes(kSchurCrossovers, call.dtype, call.batch, problem.n);
  if (!lanes) return SchurWithLapack(problem, *call.threads);
  WithIsa(*lanes, [&]<Isa kIsa>() { SchurInLanes<kIsa>(problem, *call.threads); });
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
  const auto lanes = ChooseLanes(kSchurCrossovers, call.dtype, call.batch, problem.n);
  if (!lanes) return EigWithLapack(problem, *call.threads);
  WithIsa(*lanes, [&]<Isa kIsa>() { EigInLanes<kIsa>(problem, *call.threads); });
}

const Registration registrations[] = {{kGehrd, RunGehrd}, {kGees, RunGees}, {kGeev, RunGeev}};

}  // namespace
}  // namespace jaxkernels
