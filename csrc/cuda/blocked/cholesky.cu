// Each panel takes its whole update from those to its left, in one product.
#include "algorithms/steps/cholesky.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/product.h"
#include "cuda/blocked/substitution.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

// Factors the square of order n at (first, first).
template <class S>
void FactorCorner(const Wave& wave, const Stack<S>& a, int first, int n, int32_t* status) {
  const Stack<S> corner = a.From(first, first);
  const Panel<S> panel(wave, n, n);
  ForEachPart<kPanelWidth>(wave, panel.Block(n),
                           [=] __device__(const BlockTeam& team, int member, int) {
                             panel.Work(team, corner.Of(member), [&](Matrix<S> square) {
                               const int bad = static_cast<int>(FactorCholesky(team, square, n));
                               if (team.Rank() == 0 && bad != 0 && status[member] == 0)
                                 status[member] = first + bad;
                             });
                           });
}

template <class S>
void RunCholesky(const Wave& wave, const CholeskyProblem& problem) {
  const int n = problem.n;
  const bool symmetrize = problem.symmetrize;
  const Stack<S> given = wave.Operand<S>(0, n, n).TransposedIf(!problem.lower);
  const Stack<S> a = wave.Result<S>(0, n, n).TransposedIf(!problem.lower);
  int32_t* const status = wave.Result<int32_t>(1, 1, 1).data;
  const auto lower_triangle = [=] __device__(int member, int i, int j) {
    if (j > i) return S{};
    const Matrix<S> input = given.Of(member);
    const S entry = input(i, j);
    return j == i       ? FromParts<S>(Re(entry))
           : symmetrize ? HermitianMean(entry, input(j, i))
                        : entry;
  };
  ClearStatus(wave, status);
  Assign(wave, a, n, n, lower_triangle, status);
  for (int j = 0; j < n; j += kPanelWidth) {
    const int width = std::min(n - j, kPanelWidth), next = j + width;
    const Stack<S> left = a.From(j, 0);
    Multiply<S>(wave, Update::kSubtract, a.From(j, j), {left}, {left.Adjoint()}, n - j, width, j);
    FactorCorner(wave, a, j, width, status);
    SolveSmall<S>(wave, {a.From(j, j).ConjugatedIf(true), LowerTriangle<S>::kStored},
                  a.From(next, j).Transposed(), width, n - next);
  }
  SpoilFailed(wave, a, n, n, status, /*lower_only=*/true);
}

}  // namespace

bool Cholesky(const Call& call, const CholeskyProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() {
    return ForEachWave(call, [&](const Wave& wave) { RunCholesky<S>(wave, problem); });
  });
}

}  // namespace jaxkernels::blocked
