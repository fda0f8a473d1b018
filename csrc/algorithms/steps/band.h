// Band matrices in LAPACK's storage, where entry (i, j) is in row `upper` + i - j of column j.
#pragma once

#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

// The threads for k right-hand sides. One takes a few itself, and a team also loads and stores.
constexpr int BandSolveWidth(int n, int k) { return k <= 2 ? 1 : Max(k, Min(n, 32)); }

// The matrix that `band` stands for. Only its entries within the band may be used.
template <class T>
JK_INLINE Matrix<T> Unskewed(Matrix<T> band, int upper) {
  return {&band(upper, 0), band.row_stride, 1 - band.row_stride};
}

// Whether a place in the storage holds an entry of the matrix of order n. Two corners do not.
JK_INLINE bool InMatrix(int row, int column, int upper, int n) {
  return row - upper >= -column && row - upper < n - column;
}

// Solves L x = b in place, where L has `width` subdiagonals and may be conjugated.
template <class T>
JK_OUTLINE void SubstituteBand(Matrix<T> l, int width, bool conjugate, Matrix<T> x, int n,
                               int columns) {
  const auto entry = [&](int i, int j) JK_LAMBDA { return conjugate ? Conj(l(i, j)) : l(i, j); };
  for (int i = 0; i < n; ++i) {
    const Divisor<T> pivot(entry(i, i));
    JK_ROLLED
    for (int c = 0; c < columns; ++c) {
      T rest = x(i, c);
      JK_ROLLED
      for (int j = Max(i - width, 0); j < i; ++j) rest = MinusProduct(rest, entry(i, j), x(j, c));
      x(i, c) = pivot.Divide(rest);
    }
  }
}

}  // namespace jaxkernels::inline JK_ISA
