#include "algorithms/steps/substitution.h"
#include "host/lanes/fused_arrays.h"

namespace jaxkernels::fused {
namespace {

// Calls body(column) on a copy, in registers, of each column of `from`, and stores it in `to`.
template <class V, int kOrder, class Body>
JK_INLINE void MapColumns(Matrix<V> to, Matrix<V> from, Fixed<kOrder> n, int k, Body&& body) {
  for (int j = 0; j < k; ++j) {
    V entries[kOrder];
    const Matrix<V> column{entries, 1};
    CopyMatrix(column, from.From(0, j), n, Fixed<1>{});
    body(column);
    CopyMatrix(to.From(0, j), column, n, Fixed<1>{});
  }
}

template <class V, int kOrder>
JK_INLINE void SweepColumns(Matrix<V> a, Matrix<V> to, Matrix<V> from, Fixed<kOrder> n, int k,
                            bool unit) {
  MapColumns(to, from, n, k, [&](Matrix<V> x) JK_LAMBDA {
    SolveLower(a, x, n, Fixed<1>{}, /*conjugate=*/false, unit);
  });
}

template <class V, int kOrder>
JK_OUTLINE void ExchangeRows(Pivoting pivoting, IntegerArray<V> given, const Matrix<V>& to,
                             const Matrix<V>& from, Fixed<kOrder> n, int k) {
  V pivots[kOrder];
  For(0, n, [&](int i) JK_LAMBDA { pivots[i] = given.LoadPivot(i, n); });
  MapColumns(to, from, n, k, [&](Matrix<V> x) JK_LAMBDA {
    SubstitutePivoted(Sweeps{{}, {}, pivoting}, x, pivots, x, n, Fixed<1>{});
  });
}

template <class V, class Size>
struct Substitution {
  using Storage = Room<V, Size, 0, 1>;

  static void Solve(const DirectProblem& direct, void* const* arguments, void* workspace) {
    const SubstitutionProblem& problem = direct.substitution;
    const Sweeps& sweeps = problem.sweeps;
    const Size n = OrderAs<Size>(problem.n);
    const int k = problem.k, pivoted = sweeps.pivoting != Pivoting::kNone;
    const auto columns = [&](void* array) JK_LAMBDA {
      return InArray<V>(array, direct.blocks, problem.in_rows ? n : k)
          .TransposedIf(problem.in_rows);
    };
    const Matrix<V> a = InArray<V>(arguments[0], direct.blocks, n);
    const IntegerArray<V> given(arguments[1], direct.blocks);
    const Matrix<V> x = columns(arguments[2 + pivoted]);
    Matrix<V> b = columns(arguments[1 + pivoted]);

    if constexpr (kIsFixed<Size>) {
      // Only the first pass reads the operand, and so nothing is copied.
      const auto source = [&]() JK_LAMBDA {
        return Matrix<V>{std::exchange(b.data, x.data), x.row_stride, x.column_stride};
      };
      const auto exchange = [&](Pivoting when) JK_LAMBDA {
        if (sweeps.pivoting == when) ExchangeRows(when, given, Matrix<V>(x), source(), n, k);
      };
      exchange(Pivoting::kBefore);
      if (const Sweep& sweep = sweeps.forward; sweep.active) {
        SweepColumns(a.TransposedIf(sweep.transpose), x, source(), n, k, sweep.unit);
      }
      if (const Sweep& sweep = sweeps.backward; sweep.active) {
        SweepColumns(a.TransposedIf(sweep.transpose).Reversed(n), x.RowsReversed(n),
                     source().RowsReversed(n), n, k, sweep.unit);
      }
      exchange(Pivoting::kAfter);
    } else {
      V* const pivots = Storage(n, workspace).column(0);
      for (int i = 0; pivoted && i < n; ++i) pivots[i] = given.LoadPivot(i, n);
      CopyMatrix(x, b, n, k);
      SubstitutePivoted(sweeps, a, pivots, x, n, k);
    }
  }
};

template <class V, class Size>
struct Permutation {
  using Storage = Room<V, Size, 0, 1>;

  static void Solve(const DirectProblem& direct, void* const* arguments, void* workspace) {
    const Size n = OrderAs<Size>(direct.permutation.rows);
    const IntegerArray<V> pivots(arguments[0], direct.blocks), rows(arguments[1], direct.blocks);
    Storage room(n, workspace);
    V* const order = room.column(0);
    For(0, n, [&](int i) JK_LAMBDA { order[i] = Splat<V>(i); });
    For(0, n, [&](int i) JK_LAMBDA {
      if (i >= direct.permutation.pivots) return;
      SwapRows(Matrix<V>{order, 1}, i, pivots.LoadPivot(i, n), 0, n, Fixed<1>{});
    });
    For(0, n, [&](int i) JK_LAMBDA { rows.Store(i, order[i]); });
  }
};

}  // namespace

template <>
void ChooseSubstitution<kIsa>(DirectProblem& problem) {
  ChooseSolver<Substitution>(problem, problem.substitution.dtype, problem.substitution.n);
}

template <>
void ChoosePermutation<kIsa>(DirectProblem& problem) {
  ChooseOrder<Permutation, Lanes<float>>(problem, problem.permutation.rows);
}

}  // namespace jaxkernels::fused
