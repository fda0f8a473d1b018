#include "algorithms/ops/cholesky.h"
#include "algorithms/ops/lu.h"
#include "algorithms/ops/substitution.h"
#include "cuda/blocked/blocked.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "cuda/tuned/tuned.h"

namespace jaxkernels {
namespace {

// For a matrix with these sides, and k right-hand sides.
bool FactorsBlocked(const Call& call, int m, int n, int k = 0) {
  const auto [shorter, longer] = std::minmax(m, n);
  const bool large = longer > tuning::LargestTiledOrder(ByteSize(call.dtype));
  return UsesBlocked(call, large, longer, std::max(shorter, k));
}

bool Streams(const Call& call, const SubstitutionProblem& problem) {
  const bool lone = problem.k == 1 && problem.Repeats() == 1;
  return MayUseTuned() && lone && problem.sweeps.pivoting == Pivoting::kNone &&
         tuning::StreamsMatrix(problem.n, ByteSize(call.dtype), IsComplex(call.dtype), call.batch);
}

void RunCholesky(const Call& call) {
  const CholeskyProblem problem = DecodeCholesky(call);
  if (FactorsBlocked(call, problem.n, problem.n) && blocked::Cholesky(call, problem)) return;
  if (MayUseTuned() && tuned::Cholesky(call, problem)) return;
  RunOperationInOneKernel<kPotrf, CholeskyOperation>(call);
}

template <LuGoal kGoal>
void RunLu(const Call& call) {
  const LuProblem problem = DecodeLu(call, kGoal);
  if (FactorsBlocked(call, problem.m, problem.n, problem.k) && blocked::Lu(call, problem)) return;
  if (MayUseTuned() && tuned::Lu(call, problem)) return;
  RunOperationInOneKernel<kGetrf, LuOperation>(call, kGoal);
}

template <SubstitutionProblem (*kDecode)(const Call&)>
void RunSubstitution(const Call& call) {
  const SubstitutionProblem problem = kDecode(call);
  if (call.HasEmptyResults()) return;
  const bool large = FactorsBlocked(call, problem.n, problem.n, problem.k);
  if ((large || Streams(call, problem)) && blocked::Substitute(call, problem)) return;
  if (MayUseTuned() && tuned::Substitute(call, problem)) return;
  RunOperationInOneKernel<kTrsm, SubstitutionOperation>(call, problem.sweeps, problem.k,
                                                        problem.in_rows);
}

const Registration registrations[] = {
    {kPotrf, RunCholesky},
    {kGetrf, RunLu<LuGoal::kFactors>},
    {kGesv, RunLu<LuGoal::kSolve>},
    {kInv, RunLu<LuGoal::kInverse>},
    {kDet, RunLu<LuGoal::kDet>},
    {kSlogdet, RunLu<LuGoal::kSlogdet>},
    {kTrsm, RunSubstitution<DecodeTrsm>},
    {kPotrs, RunSubstitution<DecodePotrs>},
    {kGetrs, RunSubstitution<DecodeGetrs>},
};

}  // namespace
}  // namespace jaxkernels
