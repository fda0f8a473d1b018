#include "algorithms/steps/determinant.h"
#include "algorithms/steps/lu.h"
#include "host/lanes/fused_arrays.h"

namespace jaxkernels::fused {
namespace {

// Calls body(x, first, width) to fill panels of `result`: single columns in registers if the order
// is Fixed, and else the whole in place.
template <class V, class Size, class Body>
JK_INLINE void FillColumns(Matrix<V> result, Size n, int k, Body&& body) {
  if constexpr (kIsFixed<Size>) {
    for (int j = 0; j < k; ++j) {
      V entries[Size::value];
      body(Matrix<V>{entries, 1}, j, Fixed<1>{});
      CopyMatrix(result.From(0, j), Matrix<V>{entries, 1}, n, Fixed<1>{});
    }
  } else {
    body(result, 0, k);
  }
}

// Replaces the doubtful lanes' factors by those of CarefulLu, and returns the statuses.
template <class V, class Storage>
V FactorAgainIfDoubtful(Storage& room, Matrix<V> input, int n, V status) {
  const Matrix<V> lu = room.matrix(0), a = room.matrix(1);
  const Mask<V> doubtful = HasDoubtfulPivot(lu, n > kLargestCarefulLu ? n : 0);
  if (!Any<V>(doubtful)) return status;
  V *const pivots = room.column(0), *const new_pivots = room.column(1);
  CopyMatrix(a, input, n, n);
  const V new_status = CarefulLuOfAnySize(a.data, a.row_stride, n, n, new_pivots);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) lu(i, j) = Select(doubtful, a(i, j), lu(i, j));
    pivots[i] = Select(doubtful, new_pivots[i], pivots[i]);
  }
  return Select(doubtful, new_status, status);
}

template <class V, class Size>
struct Factorization {
  using Storage = Room<V, Size, kIsFixed<Size> ? 1 : 2, 2>;

  static void Solve(const DirectProblem& direct, void* const* arguments, void* workspace) {
    const LuProblem& problem = direct.lu;
    const Size n = OrderAs<Size>(problem.n);
    const auto matrix = [&, blocks = direct.blocks](int argument, int columns)
                            JK_LAMBDA { return InArray<V>(arguments[argument], blocks, columns); };
    const auto integers = [&](int argument) JK_LAMBDA {
      return IntegerArray<V>(arguments[argument], direct.blocks);
    };
    Storage room(n, workspace);
    const Matrix<V> a = room.matrix();
    V *const pivots = room.column(0), *const order = room.column(1);

    CopyMatrix(a, matrix(0, n), n, n);
    V probe = ProbeFinite(SerialTeam{}, a, n, n);
    V status = Lu(a, n, n, pivots);
    if constexpr (!kIsFixed<Size>) status = FactorAgainIfDoubtful(room, matrix(0, n), n, status);
    const auto store_status = [&](int argument) JK_LAMBDA {
      integers(argument).Store(0, WithInputStatus(status, probe));
    };
    switch (problem.goal) {
      case LuGoal::kFactors:
        CopyMatrix(matrix(1, n), a, n, n);
        For(0, n, [&, out = integers(2)](int i) JK_LAMBDA { out.Store(i, pivots[i]); });
        return store_status(3);
      case LuGoal::kSolve:
        FillColumns(matrix(2, problem.k), n, problem.k,
                    [&, b = matrix(1, problem.k)](Matrix<V> x, int first, auto width) JK_LAMBDA {
                      CopyMatrix(x, b.From(0, first), n, width);
                      probe += ProbeFinite(SerialTeam{}, x, n, width);
                      SolveWithLu(a, pivots, x, n, width);
                    });
        return store_status(3);
      case LuGoal::kInverse:
        RowOrder(pivots, n, order);
        FillColumns(matrix(1, n), n, n, [&](Matrix<V> x, int first, auto width) JK_LAMBDA {
          InvertWithLu(a, order, x, n, first, width);
        });
        return store_status(2);
      case LuGoal::kDet:
      case LuGoal::kSlogdet: {
        const Determinant<V> determinant = DeterminantOfLu(a, pivots, n);
        if (problem.goal == LuGoal::kDet) {
          matrix(1, 1)(0, 0) = determinant.Value();
        } else {
          matrix(1, 1)(0, 0) = determinant.Sign();
          matrix(2, 1)(0, 0) = determinant.LogAbs();
        }
      }
    }
  }
};

}  // namespace

template <>
void ChooseLu<kIsa>(DirectProblem& problem) {
  constexpr int kLargest = JK_VECTOR_BYTES < 32 ? 4 : 6;
  ChooseSolver<Factorization, kLargest>(problem, problem.lu.dtype, problem.lu.n);
}

}  // namespace jaxkernels::fused
