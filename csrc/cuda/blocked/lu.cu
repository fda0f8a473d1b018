// The five LU targets, in Crout's order: each entry is updated once, by one long product.
#include "algorithms/steps/determinant.h"
#include "algorithms/steps/lu.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/product.h"
#include "cuda/blocked/substitution.h"
#include "cuda/blocked/vendor.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

// Factors the panel at (first, first), and makes its exchanges in the other columns too.
template <class S>
__device__ __forceinline__ void FactorPanel(const BlockTeam& team, const Panel<S>& panel,
                                            Matrix<S> a, int n, int first, int32_t* pivots,
                                            int32_t& status) {
  __shared__ RealOf<S> others[kPanelWidth];
  const int width = panel.width;
  panel.Work(team, a.From(first, first), [&](Matrix<S> columns) {
    const int zero = static_cast<int>(CarefulLu(team, columns, panel.rows, width, others));
    if (team.Rank() == 0 && zero != 0 && status == 0) status = first + zero;
  });
  Share(team, 0, width, [&](int i) { pivots[first + i] = first + static_cast<int>(others[i]); });
  Share(team, 0, n - width, [&](int j) {
    const Matrix<S> column = a.From(first, 0).Column(j < first ? j : j + width);
    for (int i = 0; i < width; ++i) Exchange(column[i], column[static_cast<int>(others[i])]);
  });
}

template <class S>
void FactorLu(const Wave& wave, const Stack<S>& a, int m, int n, const Stack<int32_t>& pivots,
              int32_t* status) {
  for (int j = 0; j < std::min(m, n);) {
    const Panel<S> panel(wave, m - j, std::min(m, n) - j);
    const int width = panel.width, next = j + width;
    const Stack<S> left = a.From(j, 0), right = a.From(j, next);
    Multiply<S>(wave, Update::kSubtract, a.From(j, j), {left}, {a.From(0, j)}, m - j, width, j);
    ForEachPart(wave, panel.Block(std::max(m - j, n / 2)),
                [=] __device__(const BlockTeam& team, int member, int) {
                  FactorPanel(team, panel, a.Of(member), n, j, pivots.Of(member).data,
                              status[member]);
                });
    Multiply<S>(wave, Update::kSubtract, right, {left}, {a.From(0, next)}, width, n - next, j);
    SolveSmall<S>(wave, {a.From(j, j), LowerTriangle<S>::kUnit}, right, width, n - next);
    j = next;
  }
}

template <class S>
void FactorByVendor(Wave wave, const Vendor& vendor, const Stack<S>& a,
                    const Stack<int32_t>& pivots, int32_t* status) {
  const int m = vendor.task.m, steps = std::min(m, vendor.task.n);
  const int32_t* const info = vendor.Run(wave, a, pivots);
  // It skips the update after a zero pivot, so a NaN need not have spread.
  SpoilFailed(wave, a, m, vendor.task.n, status);
  NoteFailures(wave, status, info);
  ForEachPart(wave, OneBlock(steps), [=] __device__(const BlockTeam& team, int member, int) {
    int32_t* const others = pivots.Of(member).data;
    Share(team, 0, steps, [&](int i) { others[i] = SafePivot(others[i] - 1, i, m); });
  });
}

template <class S>
void StoreDeterminant(const Wave& wave, bool log, const Stack<S>& lu, const Stack<int32_t>& pivots,
                      int n) {
  S* const values = wave.Result<S>(0, 1, 1).data;
  RealOf<S>* const logs = log ? wave.Result<RealOf<S>>(1, 1, 1).data : nullptr;
  ForEachPart(wave, OneBlock(1), [=] __device__(const BlockTeam& team, int member, int) {
    Determinant<S> determinant;
    Share(team, 0, n,
          [&](int i) { determinant.Include(lu.Of(member)(i, i), pivots.Of(member)[i] != i); });
    determinant = ReduceLanes(Fixed<32>{}, determinant, [](Determinant<S> x, Determinant<S> y) {
      x.Include(y);
      return x;
    });
    if (team.Rank() != 0) return;
    values[member] = log ? determinant.Sign() : determinant.Value();
    if (log) logs[member] = determinant.LogAbs();
  });
}

template <class S>
void RunLu(Wave wave, const LuProblem& problem, const Vendor* vendor) {
  const int m = problem.m, n = problem.n, k = problem.k;
  const LuGoal goal = problem.goal;
  const bool factors = goal == LuGoal::kFactors;
  const bool determinant = goal == LuGoal::kDet || goal == LuGoal::kSlogdet;
  const Stack<S> a = vendor    ? wave.Scratch<S>(n, m).Transposed()
                     : factors ? wave.Result<S>(0, m, n)
                               : wave.Scratch<S>(n, n);
  const Stack<int32_t> pivots =
      factors ? wave.Result<int32_t>(1, 1, std::min(m, n)) : wave.Scratch<int32_t>(1, n);
  int32_t* const status =
      (determinant ? wave.Scratch<int32_t>(1, 1) : wave.Result<int32_t>(factors ? 2 : 1, 1, 1))
          .data;
  ClearStatus(wave, status);
  Copy(wave, a, wave.Operand<S>(0, m, n), m, n, status);
  vendor ? FactorByVendor(wave, *vendor, a, pivots, status)
         : FactorLu(wave, a, m, n, pivots, status);
  if (vendor && factors) Copy(wave, wave.Result<S>(0, m, n), a, m, n);
  if (determinant) return StoreDeterminant(wave, goal == LuGoal::kSlogdet, a, pivots, n);
  if (factors) return;
  const Stack<S> x = wave.Result<S>(0, n, k);
  goal == LuGoal::kSolve ? Copy(wave, x, wave.Operand<S>(1, n, k), n, k, status)
                         : SetIdentity(wave, x, n, n);
  Substitute(wave, LuSweeps(false, false), a, pivots, x, n, k);
}

}  // namespace

bool Lu(const Call& call, const LuProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() {
    const cusolver::Task task{cusolver::Task::kLu, problem.m, problem.n};
    return ForEachWave(call, task, [&](const Wave& wave, const Vendor* vendor) {
      RunLu<S>(wave, problem, vendor);
    });
  });
}

}  // namespace jaxkernels::blocked
