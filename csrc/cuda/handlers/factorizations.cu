#include "algorithms/ops/cholesky.h"
#include "algorithms/ops/lu.h"
#include "algorithms/ops/substitution.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "cuda/tuned/tuned.h"

namespace jaxkernels {
namespace {

void RunCholesky(const Call& call) {
  NoteLimitOnOrder(call, call.Size('n'));
  if (MayUseTuned() && tuned::Cholesky(call, DecodeCholesky(call))) return;
  RunOperationInOneKernel<kPotrf, CholeskyOperation>(call);
}

template <LuGoal kGoal>
void RunLu(const Call& call) {
  const LuProblem problem = DecodeLu(call, kGoal);
  NoteLimitOnOrder(call, std::max(problem.m, problem.n));
  if (MayUseTuned() && tuned::Lu(call, problem)) return;
  RunOperationInOneKernel<kGetrf, LuOperation>(call, kGoal);
}

template <SubstitutionProblem (*kDecode)(const Call&)>
void RunSubstitution(const Call& call) {
  const SubstitutionProblem problem = kDecode(call);
  NoteLimitOnOrder(call, problem.n);
  if (call.HasEmptyResults() || (MayUseTuned() && tuned::Substitute(call, problem))) return;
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
