// The operation of jaxkernels_gtsv.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/band.h"
#include "algorithms/steps/elimination.h"

namespace jaxkernels::inline JK_ISA {

// Elimination with partial pivoting. The three diagonals of U replace those of the matrix.
template <class T>
class TridiagonalSolveOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit TridiagonalSolveOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        k_(plan.Size('k')),
        below_(plan.Operand(0)),
        diagonal_(plan.Operand(1)),
        above_(plan.Operand(2)),
        x_(plan.Result(0, plan.Operand(3))),
        status_(plan.template Result<V>(1)) {
    plan.Expect(n_ * (40.0 + 20.0 * k_), BandSolveWidth(n_, k_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> x = work(x_);
    T *const below = work(below_).data, *const diagonal = work(diagonal_).data;
    T* const above = work(above_).data;
    V status{};
    // Each thread repeats the elimination for its columns, so U is written only by a last pass.
    if (n > 0 && k_ > 1 && team.Size() > 1) {
      ShareRuns(team, k_ - 1, [&](int first, int count) JK_LAMBDA {
        Eliminate(below, diagonal, above, x.From(0, first + 1), count, false, [](int) {});
      });
      team.Sync();
    }
    if (n > 0 && team.Rank() == 0) {
      const int columns = team.Size() > 1 ? Min(k_, 1) : k_;
      if constexpr (kOnGpu) {
        status = Eliminate(below, diagonal, above, x, columns, true, [](int) {});
      } else {
        status =
            Eliminate(below, diagonal, above, x, columns, true, work.template Prefetcher<T, 4>());
      }
    }
    if (team.Rank() == 0) work(status_)[0] = status;
    const Mask<V> good = team.Reduce(Abs(status), Larger{}) == V{};
    ShareRuns(team, k_, [&](int first, int count) JK_LAMBDA {
      for (int c = first; c < first + count; ++c) {
        T next{}, after_next{};
        for (int i = n - 1; i >= 0; --i) {
          T rest = MinusProduct(MinusProduct(x(i, c), below[i], after_next), above[i], next);
          after_next = next;
          next = Divisor<T>(diagonal[i]).Divide(rest);
          x(i, c) = Select(good, next, AllNaN<T>());
        }
      }
    });
  }

 private:
  // Returns the status. With `keep`, `below` becomes the second superdiagonal of U.
  JK_INLINE V Eliminate(T* below, T* diagonal, T* above, Matrix<T> x, int columns, bool keep,
                        auto&& prefetch) const {
    const int n = n_;
    T pivot = diagonal[0], beside = n > 1 ? above[0] : T{};
    V status{}, probe = ZeroIfFinite(pivot) + ZeroIfFinite(beside);
    for (int i = 0; i + 1 < n; ++i) {
      prefetch(i);
      T head = below[i + 1], middle = diagonal[i + 1], tail = i + 2 < n ? above[i + 1] : T{};
      T fill{};
      probe += ZeroIfFinite(head) + ZeroIfFinite(middle) + ZeroIfFinite(tail);
      const Mask<V> exchange = Abs1(head) > Abs1(pivot);
      SwapWhere(exchange, pivot, head);
      SwapWhere(exchange, beside, middle);
      SwapWhere(exchange, fill, tail);
      NoteBadPivot(status, Abs1(pivot) == V{}, i);
      T multiplier = Multiplier(head, pivot);
      if (keep) diagonal[i] = pivot, above[i] = beside, below[i] = fill;
      pivot = middle - RoundedProduct(multiplier, beside);
      beside = MinusProduct(tail, multiplier, fill);
      JK_ROLLED
      for (int c = 0; c < columns; ++c) {
        T upper = x(i, c), lower = x(i + 1, c);
        SwapWhere(exchange, upper, lower);
        x(i, c) = upper;
        x(i + 1, c) = MinusProduct(lower, multiplier, upper);
      }
    }
    NoteBadPivot(status, Abs1(pivot) == V{}, n - 1);
    if (keep) diagonal[n - 1] = pivot, above[n - 1] = below[n - 1] = T{};
    return WithInputStatus(status, probe);
  }

  int n_, k_;
  Array<T> below_, diagonal_, above_, x_;
  Array<V> status_;
};

}  // namespace jaxkernels::inline JK_ISA
