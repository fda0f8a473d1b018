#include "algorithms/ops/cholesky.h"
#include "algorithms/ops/lu.h"
#include "algorithms/ops/substitution.h"
#include "cuda/blocked/blocked.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "cuda/tuned/tuned.h"

namespace jaxkernels {
namespace {

void RunCholesky(const Call& call) {
  const CholeskyProblem problem = DecodeCholesky(call);
  if (SolvesBlocked(call, problem.n) && blocked::Cholesky(call, problem)) return;
  if (MayUseTuned() && tuned::Cholesky(call, problem)) return;
  RunOperationInOneKernel<kPotrf, CholeskyOperation>(call);
}

template <LuGoal kGoal>
void RunLu(const Call& call) {
  const LuProblem problem = DecodeLu(call, kGoal);
  const auto [shorter, longer] = std::minmax(problem.m, problem.n);
  const bool large = longer > tuning::kLargestOrder;
  if (UsesBlocked(call, large, longer, std::max(shorter, problem.k)) && blocked::Lu(call, problem))
    return;
  if (MayUseTuned() && tuned::Lu(call, problem)) return;
  RunOperationInOneKernel<kGetrf, LuOperation>(call, kGoal);
}

template <SubstitutionProblem (*kDecode)(const Call&)>
void RunSubstitution(const Call& call) {
  const SubstitutionProblem problem = kDecode(call);
  if (call.HasEmptyResults()) return;
  if (SolvesBlocked(call, problem.n, problem.k) && blocked::Substitute(call, problem)) return;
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
