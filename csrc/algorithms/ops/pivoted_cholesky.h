// The operation of jaxkernels_pstrf.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/pivoting.h"

namespace jaxkernels::inline JK_ISA {

// Each step reads one column of the matrix, and subtracts the factor's earlier columns from it. So
// r columns take n r^2 work. A lane that has reached its rank makes columns of zeros.
template <class T>
class PivotedCholeskyOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit PivotedCholeskyOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        r_(plan.Size('r')),
        a_(plan.OperandInPlace(0)),
        rtol_(plan.template Operand<V>(1)),
        factor_(plan.Result(0)),
        order_(plan.template Result<V>(1)),
        rank_(plan.template Result<V>(2)),
        remaining_(plan.template Scratch<V>(1, n_)) {
    plan.Expect((0.5 * r_ + 12) * r_ * n_ + 1.0 * n_ * n_, n_);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_, r = r_;
    const Matrix<T> a = work(a_), factor = work(factor_);
    const Matrix<V> order = work(order_), remaining = work(remaining_);
    const V probe = Sum(team, 0, n, [&](int i) JK_LAMBDA {
      order[i] = Splat<V>(i);
      remaining[i] = Re(a(i, i));
      for (int k = 0; k < r; ++k) factor(i, k) = T{};
      V row = ZeroIfFinite(remaining[i]);
      for (int j = 0; j < i; ++j) row += ZeroIfFinite(a(i, j));
      return row;
    });
    const Mask<V> finite = probe == V{};
    Mask<V> active = finite;
    V cutoff{}, rank{};
    for (int k = 0; k < r; ++k) {
      V pivot = remaining[k], chosen = Splat<V>(k);
      for (int i = k + 1; i < n; ++i) {
        chosen = Select(remaining[i] > pivot, Splat<V>(i), chosen);
        pivot = Max(remaining[i], pivot);
      }
      if (k == 0) cutoff = Max(pivot * work(rtol_)[0], V{});
      active = active & (pivot > cutoff);
      if (!Any<V>(active)) break;
      rank += Select(active, Splat<V>(1), V{});
      chosen = Select(active, chosen, Splat<V>(k));
      Once(team, [&]() JK_LAMBDA {
        SwapRows(order.Transposed(), k, chosen, k + 1, n, 1);
        SwapRows(remaining.Transposed(), k, chosen, k + 1, n, 1);
        SwapRows(factor, k, chosen, k + 1, n, k);
      });
      const V root = Sqrt(pivot), inverse = Splat<V>(1) / root;
      if (team.Rank() == 0) factor(k, k) = FromParts<T>(Select(active, root, V{}));
      ForEach(team, k + 1, n, [&](int i) JK_LAMBDA {
        T entry = HermitianEntry(a, order[i], order[k]);
        for (int j = 0; j < k; ++j) entry = MinusProduct(entry, factor(i, j), Conj(factor(k, j)));
        factor(i, k) = entry = Select(active, entry * inverse, T{});
        remaining[i] -= AbsSquared(entry);
      });
    }
    Once(team, [&]() JK_LAMBDA { work(rank_)[0] = rank; });
    NaNUnless(team, finite, factor, n, r);
  }

 private:
  // From the lower triangle. Each lane has a row and a column of its own.
  static JK_INLINE T HermitianEntry(Matrix<T> a, V row, V column) {
    V lower = Max(row, column), upper = Min(row, column), re{}, im{};
    For(0, Fixed<kWidthOf<V>>{}, [&](int lane) JK_LAMBDA {
      T& entry = a(static_cast<int>(LaneAt(lower, lane)), static_cast<int>(LaneAt(upper, lane)));
      if constexpr (kIsComplex<T>) {
        LaneAt(re, lane) = LaneAt(entry.re, lane);
        LaneAt(im, lane) = LaneAt(entry.im, lane);
      } else {
        LaneAt(re, lane) = LaneAt(entry, lane);
      }
    });
    return FromParts<T>(re, Select(row < column, -im, im));
  }

  int n_, r_;
  Input<T> a_;
  Array<V> rtol_;
  Array<T> factor_;
  Array<V> order_, rank_, remaining_;
};

}  // namespace jaxkernels::inline JK_ISA
