// Row exchanges that differ from lane to lane.
#pragma once

#include "algorithms/core/matrix.h"

namespace jaxkernels::inline JK_ISA {

// Swaps `row` with row `other`, which in every lane is `row` or lies in [least, rows). `other` may
// be a scalar where all lanes agree.
template <class T, class Row, class Rows, class Columns>
JK_INLINE void SwapRows(Matrix<T> a, int row, Row other, int least, Rows rows, Columns columns) {
  using V = RealOf<T>;
  constexpr int kWidth = kWidthOf<Row>;
  // Blending costs a pass for each candidate row; moving scalars, a pass for each lane.
  if (kIsFixed<Rows> || (kWidth > 1 && rows - least <= kWidth / 2 + 3)) {
    For(least, rows, [&](int i) JK_LAMBDA {
      const Mask<Row> chosen = other == Splat<Row>(i);
      For(0, columns, [&](int j) JK_LAMBDA {
        T upper = a(row, j), lower = a(i, j);
        a(row, j) = Select(chosen, lower, upper);
        a(i, j) = Select(chosen, upper, lower);
      });
    });
  } else if constexpr (kWidth == 1) {
    const int i = static_cast<int>(other);
    if (i != row) For(0, columns, [&](int j) JK_LAMBDA { Exchange(a(row, j), a(i, j)); });
  } else if (Any<V>(other != Splat<V>(row))) {
    constexpr int kParts = sizeof(T) / sizeof(V);
    ptrdiff_t distance[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      distance[lane] = (static_cast<int>(LaneAt(other, lane)) - row) * a.row_stride * kParts;
    }
    for (int j = 0; j < columns; ++j) {
      V* parts = reinterpret_cast<V*>(&a(row, j));
      For(0, Fixed<kParts>{}, [&](int part) JK_LAMBDA {
        For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA {
          Exchange(LaneAt(parts[part], lane), LaneAt(parts[part + distance[lane]], lane));
        });
      });
    }
  }
}

// A pivot from outside: one that is out of range exchanges nothing.
JK_INLINE int SafePivot(int pivot, int row, int rows) {
  return pivot >= 0 && pivot < rows ? pivot : row;
}

// The row of A that the exchanges bring to `row`.
template <class Integer>
JK_INLINE int PermutedRow(const Integer* pivots, int count, int rows, int row) {
  for (int i = count - 1; i >= 0; --i) {
    const int other = SafePivot(pivots[i], i, rows);
    row = row == i ? other : row == other ? i : row;
  }
  return row;
}

// permutation[i] = PermutedRow(i), for all rows at once.
JK_INLINE void PivotsToPermutation(const int32_t* pivots, int count, int rows,
                                   int32_t* permutation) {
  for (int i = 0; i < rows; ++i) permutation[i] = i;
  for (int i = 0; i < count; ++i) {
    Exchange(permutation[i], permutation[SafePivot(pivots[i], i, rows)]);
  }
}

}  // namespace jaxkernels::inline JK_ISA
