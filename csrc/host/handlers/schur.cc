#include "host/schur.h"

#include <algorithm>

#include "algorithms/status.h"
#include "host/schur_tuning.h"
#include "registry/dispatch.h"
#include "registry/specs/schur.h"

namespace jaxkernels {
namespace {

SchurProblem OneMember(SchurProblem problem, int64_t member) {
  const int64_t offset = member * problem.n * problem.n;
  WithElement(problem.dtype, [&]<class S>() {
    problem.a = static_cast<const S*>(problem.a) + offset;
    problem.t = static_cast<S*>(problem.t) + offset;
    if (problem.with_vectors) problem.z = static_cast<S*>(problem.z) + offset;
  });
  problem.status += member;
  problem.batch = 1;
  return problem;
}

EigProblem OneMember(EigProblem problem, int64_t member) {
  const int64_t offset = member * problem.n * problem.n;
  WithElement(problem.dtype, [&]<class S>() {
    using C = Complex<ScalarOf<S>>;
    problem.a = static_cast<const S*>(problem.a) + offset;
    problem.values = static_cast<C*>(problem.values) + member * problem.n;
    if (problem.with_left) problem.left = static_cast<C*>(problem.left) + offset;
    if (problem.with_right) problem.right = static_cast<C*>(problem.right) + offset;
  });
  problem.status += member;
  problem.batch = 1;
  return problem;
}

void SolveInLanes(Isa isa, const SchurProblem& problem, ThreadPool& pool) {
  WithIsa(isa, [&]<Isa kIsa>() { SchurInLanes<kIsa>(problem, pool); });
}

void SolveInLanes(Isa isa, const EigProblem& problem, ThreadPool& pool) {
  WithIsa(isa, [&]<Isa kIsa>() { EigInLanes<kIsa>(problem, pool); });
}

template <class Problem>
void Solve(const Problem& problem, ThreadPool& pool,
           void (*with_lapack)(const Problem&, ThreadPool&)) {
  if (problem.n == 0) {
    std::fill_n(problem.status, problem.batch, 0);
    return;
  }
  const auto lanes = ChooseLanes(kSchurCrossovers, problem.dtype, problem.batch, problem.n);
  if (lanes) return SolveInLanes(*lanes, problem, pool);
  with_lapack(problem, pool);
  // LAPACK can stall on entries of wildly different sizes, where our own iteration does not.
  for (int64_t i = 0; i < problem.batch; ++i) {
    if (problem.status[i] == kStatusUnconverged)
      SolveInLanes(Isa::kScalar, OneMember(problem, i), pool);
  }
}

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
  Solve(problem, *call.threads, SchurWithLapack);
}

void RunGeev(const Call& call) {
  const EigProblem problem{call.dtype,           call.batch,
                           call.Size('n'),       call.Size('p') > 0,
                           call.Size('q') > 0,   call.operands[0].data,
                           call.results[0].data, call.results[1].data,
                           call.results[2].data, call.results[3].As<int32_t>()};
  Solve(problem, *call.threads, EigWithLapack);
}

const Registration registrations[] = {{kGehrd, RunGehrd}, {kGees, RunGees}, {kGeev, RunGeev}};

}  // namespace

void RecheckEig(const EigProblem& problem, ThreadPool& pool, int64_t member, int blas_threads) {
  EigProblem alone = OneMember(problem, member);
  if (EigResidualsAreSmall(alone, blas_threads)) return;
  alone.scale = false;
  Solve(alone, pool, EigWithLapack);
}

}  // namespace jaxkernels
