#include "algorithms/steps/pivoting.h"
#include "cuda/runtime/team.h"
#include "registry/specs/factorizations.h"

namespace jaxkernels {
namespace {

// A thread traces each row through the exchanges, so no thread waits for another.
__global__ void TraceRows(const int32_t* pivots, int32_t* permutation, int64_t batch, int k,
                          int n) {
  FixedTeam<1>{}.ForEachRound(batch * n, [&](const Round& round) {
    if (!round.active) return;
    const int64_t member = round.item / n;
    permutation[round.item] = PermutedRow(pivots + member * k, k, n, round.item - member * n);
  });
}

void RunPivotsToPermutation(const Call& call) {
  const int n = call.Size('n');
  Launch(TraceRows, call, FixedTeam<1>{}.GridFor(call.batch * n),
         call.operands[0].As<const int32_t>(), call.results[0].As<int32_t>(), call.batch,
         call.Size('k'), n);
}

const Registration registration{kPivotsToPermutation, RunPivotsToPermutation};

}  // namespace
}  // namespace jaxkernels
