#include "algorithms/steps/substitution.h"

#include "host/factorizations.h"
#include "host/lanes/batch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

template <class S, class Size, class Columns>
void Solve(const SubstitutionProblem& problem, ThreadPool& pool, Size n, Columns k) {
  using T = Lanes<S>;
  using V = RealOf<T>;
  const Sweeps sweeps = problem.sweeps;
  const Part part = !sweeps.ReadsUpper()  ? Part::kLower
                    : sweeps.ReadsLower() ? Part::kAll
                                          : Part::kUpper;
  const bool in_rows = !kIsFixed<Columns> && problem.in_rows;
  const ptrdiff_t area = ptrdiff_t{n} * k;
  const double cost = Nanoseconds(problem.dtype, 1.0 * n * n + 3.0 * area, 1.0 * n * area);

  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    auto a_storage = MakeLanes<T>(n, n);
    auto pivot_storage = MakeLanes<V>(Fixed<1>{}, n);
    auto x_storage = [&] {
      if constexpr (kIsFixed<Columns>) {
        return MakeLanes<T>(n, k);
      } else {
        return in_rows ? MakeLanes<T>(PanelWidth(k), n) : MakeLanes<T>(n, PanelWidth(k));
      }
    }();
    const Matrix<T> a = a_storage.view(), x = x_storage.view();
    V* const pivots = pivot_storage.view().data;

    for (const Group<T> group : groups) {
      Pack(a, group.template InShared<S>(problem.a, n * n), n, n, n, part);
      if (sweeps.pivoting != Pivoting::kNone) {
        const auto given = group.template InShared<int32_t>(problem.pivots, n);
        for (int lane = 0; lane < kWidthOf<T>; ++lane) {
          for (int i = 0; i < n; ++i) LaneAt(pivots[i], lane) = SafePivot(given.at[lane][i], i, n);
        }
      }
      ForEachPanel(k, [&](int first, auto width) JK_LAMBDA {
        const ptrdiff_t offset = in_rows ? ptrdiff_t{first} * n : first;
        const auto from = group.In(static_cast<const S*>(problem.b) + offset, area);
        const auto to = group.In(static_cast<S*>(problem.x) + offset, area);
        in_rows ? Pack(x, from, n, width, n) : Pack(x, from, k, n, width);
        SubstitutePivoted(sweeps, a, pivots, x.TransposedIf(in_rows), n, width);
        in_rows ? Unpack(to, n, x, width, n) : Unpack(to, k, x, n, width);
      });
    }
  });
}

}  // namespace

template <>
void SubstituteInLanes<kIsa>(const SubstitutionProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() {
    if (problem.k != 1) return Solve<S>(problem, pool, problem.n, problem.k);
    WithOrder<kLargestUnrolledCheap<S>>(problem.n,
                                        [&](auto n) { Solve<S>(problem, pool, n, OneColumn(n)); });
  });
}

}  // namespace jaxkernels
