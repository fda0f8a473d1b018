#include "host/factorizations.h"

#include "algorithms/steps/pivoting.h"
#include "host/operation.h"
#include "host/parallel.h"

namespace jaxkernels {

void RunSubstitution(const SubstitutionProblem& problem, ThreadPool& pool) {
  if (problem.n == 0 || problem.k == 0) return;
  const auto lanes = ChooseLanes(kSubstitutionCrossovers, problem.dtype, problem.batch, problem.n);
  const int64_t columns = problem.Repeats() * problem.k;
  const bool members_fill_lanes = lanes == ActiveIsa() && problem.batch >= kFewestColumnLanes;
  const int fewest = members_fill_lanes ? 8 * kFewestColumnLanes : kFewestColumnLanes;
  if (problem.n <= kLargestWithColumnLanes && columns >= fewest) {
    WithIsa(ActiveIsa(), [&]<Isa kIsa>() { SubstituteInColumnLanes<kIsa>(problem, pool); });
  } else if (lanes) {
    WithIsa(*lanes, [&]<Isa kIsa>() { SubstituteInLanes<kIsa>(problem, pool); });
  } else {
    SubstituteWithBlas(problem, pool);
  }
}

namespace {

void RunCholesky(const Call& call) {
  const CholeskyProblem problem = DecodeCholesky(call);
  ThreadPool& pool = *call.threads;
  const auto lanes = ChooseLanes(kCholeskyCrossovers, call.dtype, call.batch, problem.n);
  const bool rows_win = !lanes || CholeskyWinsInRows(*lanes, problem.n);
  if (rows_win && SuitsRows(call.dtype, problem.n, problem.n)) {
    WithIsa(ActiveIsa(), [&]<Isa kIsa>() { CholeskyInRows<kIsa>(problem, pool); });
  } else if (lanes) {
    WithIsa(*lanes, [&]<Isa kIsa>() { CholeskyInLanes<kIsa>(problem, pool); });
  } else {
    CholeskyWithLapack(problem, pool);
  }
}

template <LuGoal kGoal>
void RunLu(const Call& call) {
  const LuProblem problem = DecodeLu(call, kGoal);
  ThreadPool& pool = *call.threads;
  const int order = OrderOfArea(problem.m, problem.n);
  const auto lanes = ChooseLanes(kLuCrossovers, call.dtype, call.batch, order);
  // Beside LAPACK's factors, threads share a member's right-hand sides.
  const bool rows_win =
      lanes ? LuWinsInRows(*lanes, call.dtype, order, problem.k, kGoal == LuGoal::kFactors)
            : problem.k <= order;
  if (rows_win && SuitsRows(call.dtype, problem.m, problem.n)) {
    WithIsa(ActiveIsa(), [&]<Isa kIsa>() { LuInRows<kIsa>(problem, pool); });
  } else if (lanes) {
    WithIsa(*lanes, [&]<Isa kIsa>() { LuInLanes<kIsa>(problem, pool); });
  } else {
    LuWithLapack(problem, pool);
  }
}

template <SubstitutionProblem (*kDecode)(const Call&)>
void DecodeAndSubstitute(const Call& call) {
  RunSubstitution(kDecode(call), *call.threads);
}

void RunPivotsToPermutation(const Call& call) {
  const int k = call.Size('k'), n = call.Size('n');
  ParallelFor(*call.threads, call.batch, 1.0 + n + k, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      PivotsToPermutation(call.operands[0].As<int32_t>() + i * k, k, n,
                          call.results[0].As<int32_t>() + i * n);
    }
  });
}

const Registration registrations[] = {
    {kPotrf, RunCholesky},
    {kGetrf, RunLu<LuGoal::kFactors>},
    {kGesv, RunLu<LuGoal::kSolve>},
    {kInv, RunLu<LuGoal::kInverse>},
    {kDet, RunLu<LuGoal::kDet>},
    {kSlogdet, RunLu<LuGoal::kSlogdet>},
    {kPivotsToPermutation, RunPivotsToPermutation},
    {kTrsm, DecodeAndSubstitute<DecodeTrsm>},
    {kPotrs, DecodeAndSubstitute<DecodePotrs>},
    {kGetrs, DecodeAndSubstitute<DecodeGetrs>},
};

}  // namespace
}  // namespace jaxkernels
