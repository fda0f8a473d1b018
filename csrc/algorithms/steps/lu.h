// P A = L U with partial pivoting. As in LAPACK, the first of equal candidates is the pivot, and a
// zero pivot leaves its column unscaled. Unlike there, no update is skipped, so NaN always spreads.
#pragma once

#include "algorithms/core/status.h"
#include "algorithms/steps/elimination.h"
#include "algorithms/steps/pivoting.h"
#include "algorithms/steps/product.h"
#include "algorithms/steps/substitution.h"

namespace jaxkernels::inline JK_ISA {

// Up to this size, Lu is CarefulLu.
inline constexpr int kLargestCarefulLu = 8;

template <class V>
struct PivotCandidate {
  V size, row;
};

// Brings the pivot of column k to row k, and returns it, or 1 in place of a zero.
template <class Team, class T, class Rows, class Columns>
JK_INLINE T RaisePivot(const Team& team, Matrix<T> a, Rows m, Columns n, int k, RealOf<T>* pivots,
                       RealOf<T>& status) {
  using V = RealOf<T>;
  PivotCandidate<V> best{Abs1(a(k, k)), Splat<V>(k)};
  V row = best.row;
  Share(team, k + 1, m, [&](int i) JK_LAMBDA {
    // Sharing one comparison with the choice of row would put it on the chain of maxima.
    const V size = Max(Abs1(a(i, k)), best.size);
    row = Team::kAlone && !kIsFixed<Rows> ? row + Splat<V>(1) : Splat<V>(i);
    best = {size, Select(size > best.size, row, best.row)};
  });
  best = team.Reduce(best, [](auto x, auto y) JK_LAMBDA {
    return y.size > x.size || (y.size == x.size && y.row < x.row) ? y : x;
  });
  if (team.Rank() == 0) pivots[k] = best.row;
  ShareRuns(team, n, [&](int j, auto count) JK_LAMBDA {
    SwapRows(a.From(0, j), k, best.row, k + 1, m, count);
  });
  team.Sync();
  const Mask<V> zero = best.size == V{};
  NoteBadPivot(status, zero, k);
  return Select(zero, FromParts<T>(Splat<V>(1)), a(k, k));
}

// Entry by entry, in the arithmetic that keeps a singular matrix singular.
template <class Team, class T, class Size>
JK_INLINE RealOf<T> CarefulLu(const Team& team, Matrix<T> a, Size m, Size n, RealOf<T>* pivots) {
  RealOf<T> status{};
  For(0, n, [&](int k) JK_LAMBDA {
    if (k >= m) return;
    ForEach(team, k, m, [&](int i) JK_LAMBDA { a(i, k) = Eliminated(a, i, k, k, n); });
    T pivot = RaisePivot(team, a, m, n, k, pivots, status);
    Share(team, k + 1, m, [&](int i) JK_LAMBDA { a(i, k) = Multiplier(a(i, k), pivot); });
    ForEach(team, k + 1, n, [&](int j) JK_LAMBDA { a(k, j) = Eliminated(a, k, j, k, n); });
  });
  return status;
}

// Factors columns [first, first + kWidth), exchanging whole rows.
template <class T, int kWidth>
JK_INLINE void FactorLuPanel(Matrix<T> a, int m, int n, int first, Fixed<kWidth> width,
                             RealOf<T>* pivots, RealOf<T>& status) {
  For(0, width, [&](int c) JK_LAMBDA {
    const int k = first + c;
    Divisor<T> divisor(RaisePivot(SerialTeam{}, a, m, n, k, pivots, status));
    T pivot_row[kWidth];
    For(c + 1, width, [&](int j) JK_LAMBDA { pivot_row[j] = a(k, first + j); });
    For(k + 1, m, [&](int i) JK_LAMBDA {
      T multiplier = a(i, k) = divisor.Divide(a(i, k));
      For(c + 1, width, [&](int j) JK_LAMBDA {
        a(i, first + j) = MinusProduct(a(i, first + j), multiplier, pivot_row[j]);
      });
    });
  });
}

// Crout's order: each entry is updated once, by one long product.
template <class T>
JK_OUTLINE RealOf<T> BlockedLu(T* data, Index stride, int m, int n, RealOf<T>* pivots) {
  const Matrix<T> a{data, stride};
  RealOf<T> status{};
  ForEachBlock<T>(Min(m, n), [&](int j, auto width) JK_LAMBDA {
    if (j > 0) {
      SubtractProduct<width.value>(a.From(j, j).Transposed(), a.From(0, j).Transposed(),
                                   a.From(j, 0).Transposed(), m - j, j);
    }
    FactorLuPanel(a, m, n, j, width, pivots, status);
    if (const int next = j + width; next < n) {
      SolveLowerRows(a, a.From(0, next), j, width, n - next, /*unit=*/true);
    }
  });
  return status;
}

template <class T>
JK_OUTLINE RealOf<T> CarefulLuOfAnySize(T* data, Index stride, int m, int n, RealOf<T>* pivots) {
  return CarefulLu(SerialTeam{}, Matrix<T>{data, stride}, m, n, pivots);
}

// Overwrites `a`, whose rows are contiguous, with L and U. Returns the first zero pivot. Fixed
// sizes must be square. Other sizes above kLargestCarefulLu need HasDoubtfulPivot afterwards.
template <class T, class Size>
JK_INLINE RealOf<T> Lu(Matrix<T> a, Size m, Size n, RealOf<T>* pivots) {
  if constexpr (kIsFixed<Size>) {
    return CarefulLu(SerialTeam{}, a, m, n, pivots);
  } else if (Max(m, n) <= kLargestCarefulLu) {
    return CarefulLuOfAnySize(a.data, a.row_stride, m, n, pivots);
  } else {
    return BlockedLu(a.data, a.row_stride, m, n, pivots);
  }
}

// The lanes in which BlockedLu left a pivot so far below the products that made it that CarefulLu
// might find it zero.
template <class T>
JK_INLINE Mask<RealOf<T>> HasDoubtfulPivot(Matrix<T> lu, int steps) {
  using V = RealOf<T>;
  const V tolerance = Splat<V>(kDoubtfulPivot * Limits<ScalarOf<T>>::kEpsilon);
  Mask<V> doubtful = V{} != V{};
  for (int k = 1; k < steps; ++k) {
    const auto product = [&](int i) JK_LAMBDA { return AbsMax(lu(k, i)) * AbsMax(lu(i, k)); };
    V largest = product(0);
    // In pairs, for latency. An odd one out counts twice.
    for (int i = k - 1; i > 0; i -= 2) largest = Max(largest, Max(product(i), product(i - 1)));
    // A row that has cancelled sinks to the end. If its last entry was zero, another must show it.
    for (int i = 0; k == steps - 1 && i < k; ++i) {
      const V other = AbsMax(lu(k, i)) * AbsMax(lu(i, i));
      largest = Max(largest, Select(AbsMax(lu(i, k)) == V{}, other, V{}));
    }
    doubtful = doubtful | (AbsMax(lu(k, k)) < largest * tolerance);
  }
  return doubtful;
}

// Overwrites x with the solution of A X = x, given the results of Lu.
template <class T, class Size, class Columns>
JK_INLINE void SolveWithLu(Matrix<T> lu, const RealOf<T>* pivots, Matrix<T> x, Size n, Columns k) {
  For(0, n, [&](int i) JK_LAMBDA { SwapRows(x, i, pivots[i], i + 1, n, k); });
  Substitute(LuSweeps(false, false), lu, x, n, k);
}

// order[i] is the row of A that the exchanges bring to row i.
template <class V, class Size>
JK_INLINE void RowOrder(const V* pivots, Size n, V* order) {
  For(0, n, [&](int i) JK_LAMBDA { order[i] = Splat<V>(i); });
  For(0, n,
      [&](int i) JK_LAMBDA { SwapRows(Matrix<V>{order, 1}, i, pivots[i], i + 1, n, Fixed<1>{}); });
}

// Sets x to columns [first, first + k) of the inverse. Solving A X = I, as opposed to inverting the
// factors, makes the residual A X - I small.
template <class T, class Size, class Columns>
JK_INLINE void InvertWithLu(Matrix<T> lu, const RealOf<T>* order, Matrix<T> x, Size n, int first,
                            Columns k) {
  using V = RealOf<T>;
  For(0, k, [&](int j) JK_LAMBDA {
    const V column = Splat<V>(first + j);
    For(0, n, [&](int i) JK_LAMBDA {
      x(i, j) = FromParts<T>(Select(order[i] == column, Splat<V>(1), V{}));
    });
  });
  Substitute(LuSweeps(false, false), lu, x, n, k);
}

}  // namespace jaxkernels::inline JK_ISA
