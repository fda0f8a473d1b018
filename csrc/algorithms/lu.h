// P A = L U with partial pivoting. As in LAPACK, the first of equal candidates is the pivot, and a
// zero pivot leaves its column unscaled. Unlike there, no update is skipped, so NaN always spreads.
#pragma once

#include "algorithms/pivoting.h"
#include "algorithms/product.h"
#include "algorithms/status.h"
#include "algorithms/substitution.h"

namespace jaxkernels::inline JK_ISA {

// Factors columns [first, first + kWidth), exchanging whole rows.
template <class T, class Rows, class Columns, int kWidth>
JK_INLINE void FactorLuPanel(Matrix<T> a, Rows m, Columns n, int first, Fixed<kWidth> width,
                             RealOf<T>* pivots, RealOf<T>& status) {
  using V = RealOf<T>;
  For(0, width, [&](int c) JK_LAMBDA {
    const int k = first + c;
    V largest = Abs1(a(k, k)), pivot = Splat<V>(k), row = pivot;
    For(k + 1, m, [&](int i) JK_LAMBDA {
      const V size = Abs1(a(i, k));
      row = kIsFixed<Rows> ? Splat<V>(i) : row + Splat<V>(1);
      pivot = Select(size > largest, row, pivot);
      largest = Max(size, largest);
    });
    pivots[k] = pivot;
    SwapRows(a, k, pivot, k + 1, m, n);

    const Mask<V> zero = largest == V{};
    NoteBadPivot(status, zero, k);
    Divisor<T> divisor(Select(zero, FromParts<T>(Splat<V>(1)), a(k, k)));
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
JK_OUTLINE RealOf<T> BlockedLu(T* data, ptrdiff_t stride, int m, int n, RealOf<T>* pivots) {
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

// Overwrites `a`, whose rows are contiguous, with L and U. Returns the first zero pivot. Fixed
// sizes must be square.
template <class T, class Size>
JK_INLINE RealOf<T> Lu(Matrix<T> a, Size m, Size n, RealOf<T>* pivots) {
  if constexpr (kIsFixed<Size>) {
    RealOf<T> status{};
    FactorLuPanel(a, m, n, 0, n, pivots, status);
    return status;
  } else {
    return BlockedLu(a.data, a.row_stride, m, n, pivots);
  }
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
