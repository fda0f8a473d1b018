#include "algorithms/steps/lu.h"

#include "algorithms/steps/determinant.h"
#include "host/factorizations.h"
#include "host/lanes/batch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

// Replaces the factors of the `doubtful` members by those of CarefulLu, and returns the statuses.
template <class T, class S>
JK_OUTLINE RealOf<T> FactorAgain(Matrix<T> lu, int m, int n, RealOf<T>* pivots, Group<T> group,
                                 const S* input, Mask<RealOf<T>> doubtful) {
  LaneMatrix<T, int, int> storage(m, n);
  const Scratch<RealOf<T>> new_pivots(Min(m, n));
  const Matrix<T> a = storage.view();
  Pack(a, group.In(input, ptrdiff_t{m} * n), n, m, n);
  const RealOf<T> status = CarefulLuOfAnySize(a.data, a.row_stride, m, n, new_pivots.data());
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) lu(i, j) = Select(doubtful, a(i, j), lu(i, j));
    if (i < n) pivots[i] = Select(doubtful, new_pivots[i], pivots[i]);
  }
  return status;
}

// `Columns` sizes the right-hand sides of a solve; an inverse has as many as it has rows.
template <class S, class Size, class Columns>
void Factor(const LuProblem& problem, ThreadPool& pool, Size m, Size n, Columns k) {
  using T = Lanes<S>;
  using V = RealOf<T>;
  Size steps = n;
  if constexpr (!kIsFixed<Size>) steps = Min(m, n);
  const ptrdiff_t area = ptrdiff_t{m} * n, rhs_area = ptrdiff_t{n} * k;
  const double cost = Nanoseconds(problem.dtype, 4.0 * area + 3.0 * n * problem.k,
                                  area * (steps / 3.0 + problem.k));

  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    auto a_storage = MakeLanes<T>(m, n);
    auto b_storage = MakeLanes<T>(steps, PanelWidth(k));
    auto inverse_storage = MakeLanes<T>(steps, PanelWidth(steps));
    auto index_storage = MakeLanes<V>(Fixed<2>{}, steps);
    const Matrix<T> a = a_storage.view(), b = b_storage.view(), inverse = inverse_storage.view();
    V* const pivots = &index_storage.view()(0, 0);
    V* const order = &index_storage.view()(1, 0);
    S* const out = static_cast<S*>(problem.out);

    for (const Group<T> group : groups) {
      Pack(a, group.In(static_cast<const S*>(problem.a), area), n, m, n);
      V probe = problem.status ? ProbeFinite(SerialTeam{}, a, m, n) : V{};
      V status = Lu(a, m, n, pivots);
      if constexpr (!kIsFixed<Size>) {
        const bool blocked = Max(m, n) > kLargestCarefulLu;
        if (const Mask<V> doubtful = HasDoubtfulPivot(a, blocked ? steps : 0); Any<V>(doubtful)) {
          const S* const input = static_cast<const S*>(problem.a);
          status = Select(doubtful, FactorAgain(a, m, n, pivots, group, input, doubtful), status);
        }
      }
      switch (problem.goal) {
        case LuGoal::kFactors:
          Unpack(group.In(out, area), n, a, m, n);
          UnpackIntegers(group.In(problem.pivots, steps), pivots, steps);
          break;
        case LuGoal::kSolve:
          ForEachPanel(k, [&](int first, auto width) JK_LAMBDA {
            Pack(b, group.In(static_cast<const S*>(problem.b) + first, rhs_area), k, n, width);
            probe += ProbeFinite(SerialTeam{}, b, n, width);
            SolveWithLu(a, pivots, b, n, width);
            Unpack(group.In(out + first, rhs_area), k, b, n, width);
          });
          break;
        case LuGoal::kInverse:
          RowOrder(pivots, n, order);
          ForEachPanel(n, [&](int first, auto width) JK_LAMBDA {
            InvertWithLu(a, order, inverse, n, first, width);
            Unpack(group.In(out + first, area), n, inverse, n, width);
          });
          break;
        case LuGoal::kDet:
          group.Store(out, DeterminantOfLu(a, pivots, n).Value());
          continue;
        case LuGoal::kSlogdet: {
          const Determinant<T> determinant = DeterminantOfLu(a, pivots, n);
          group.Store(out, determinant.Sign());
          group.Store(static_cast<ScalarOf<S>*>(problem.logabsdet), determinant.LogAbs());
          continue;
        }
      }
      group.Store(problem.status, WithInputStatus(status, probe));
    }
  });
}

}  // namespace

template <>
void LuInLanes<kIsa>(const LuProblem& problem, ThreadPool& pool) {
  const int k = problem.goal == LuGoal::kSolve ? problem.k : 1;
  WithElement(problem.dtype, [&]<class S>() {
    if (problem.m != problem.n || k != 1) return Factor<S>(problem, pool, problem.m, problem.n, k);
    WithOrder<kLargestUnrolledCheap<S>>(
        problem.n, [&](auto n) { Factor<S>(problem, pool, n, n, OneColumn(n)); });
  });
}

}  // namespace jaxkernels
