// Forward and backward substitution. The matrix has lanes like the right-hand sides, or is one
// scalar matrix that they all share. Only the triangle in use is read.
#pragma once

#include "algorithms/steps/pivoting.h"
#include "algorithms/steps/product.h"
#include "algorithms/steps/sweeps.h"

namespace jaxkernels::inline JK_ISA {

template <class T, class A, int kOrder, class Columns>
JK_INLINE void SolveSmallLower(Matrix<A> a, Matrix<T> x, Fixed<kOrder> n, Columns k, bool unit) {
  For(0, n, [&](int i) JK_LAMBDA {
    A row[kOrder] = {};
    For(0, n, [&](int p) JK_LAMBDA {
      if (p < i) row[p] = a(i, p);
    });
    const auto reduced = [&](int j) JK_LAMBDA {
      T sum = x(i, j);
      For(0, n, [&](int p) JK_LAMBDA {
        if (p < i) sum = MinusProduct(sum, row[p], x(p, j));
      });
      return sum;
    };
    if (!unit) {
      Divisor<A> divisor(a(i, i));
      For(0, k, [&](int j) JK_LAMBDA { x(i, j) = divisor.Divide(reduced(j)); });
    } else if (i > 0) {
      For(0, k, [&](int j) JK_LAMBDA { x(i, j) = reduced(j); });
    }
  });
}

// Solves for rows [first, first + kRows) of x, given the rows above them.
template <class T, class A, int kRows>
JK_INLINE void SolveLowerRows(Matrix<A> a, Matrix<T> x, int first, Fixed<kRows> rows, int k,
                              bool unit) {
  if (first > 0) SubtractProduct<kRows>(x.From(first, 0), a.From(first, 0), x, k, first);
  SolveSmallLower(a.From(first, first), x.From(first, 0), rows, k, unit);
}

template <class T, class A>
JK_OUTLINE void BlockedSolveLower(const Matrix<A>& a, const Matrix<T>& x, int n, int k, bool unit) {
  ForEachBlock<T>(n, [&](int i, auto rows) JK_LAMBDA { SolveLowerRows(a, x, i, rows, k, unit); });
}

// Overwrites x with the solution of A X = x, or of conj(A) X = x.
template <class T, class A, class Size, class Columns>
JK_INLINE void SolveLower(Matrix<A> a, Matrix<T> x, Size n, Columns k, bool conjugate, bool unit) {
  const auto conjugate_x = [&]() JK_LAMBDA {
    if (!kIsComplex<T> || !conjugate) return;
    For(0, n,
        [&](int i) JK_LAMBDA { For(0, k, [&](int j) JK_LAMBDA { x(i, j) = Conj(x(i, j)); }); });
  };
  conjugate_x();
  if constexpr (kIsFixed<Size>) {
    SolveSmallLower(a, x, n, k, unit);
  } else {
    BlockedSolveLower(a, x, n, k, unit);
  }
  conjugate_x();
}

// Runs the sweeps on x in place, without their pivoting.
template <class T, class A, class Size, class Columns>
JK_INLINE void Substitute(const Sweeps& sweeps, Matrix<A> a, Matrix<T> x, Size n, Columns k) {
  if (const Sweep& sweep = sweeps.forward; sweep.active) {
    SolveLower(a.TransposedIf(sweep.transpose), x, n, k, sweep.conjugate, sweep.unit);
  }
  if (const Sweep& sweep = sweeps.backward; sweep.active) {
    SolveLower(a.TransposedIf(sweep.transpose).Reversed(n), x.RowsReversed(n), n, k,
               sweep.conjugate, sweep.unit);
  }
}

// The same with pivoting. The pivots lie in [0, n).
template <class T, class A, class Size, class Columns>
JK_INLINE void SubstitutePivoted(const Sweeps& sweeps, Matrix<A> a, const RealOf<A>* pivots,
                                 Matrix<T> x, Size n, Columns k) {
  if (sweeps.pivoting == Pivoting::kBefore) {
    For(0, n, [&](int i) JK_LAMBDA { SwapRows(x, i, pivots[i], 0, n, k); });
  }
  Substitute(sweeps, a, x, n, k);
  if (sweeps.pivoting == Pivoting::kAfter) {
    For(0, n, [&](int i) JK_LAMBDA { SwapRows(x, n - 1 - i, pivots[n - 1 - i], 0, n, k); });
  }
}

}  // namespace jaxkernels::inline JK_ISA
