// Row exchanges that differ from lane to lane.
#pragma once

#include "algorithms/core/matrix.h"

namespace jaxkernels::inline JK_ISA {

// A row that some lanes swap with another, `distance` entries away from it.
template <class V>
struct RowPartner {
  Index distance;
  Mask<V> lanes;
};

// Swaps the first row of `a` with partner(0) to partner(count - 1), no two of which share a lane.
// A tile of it stays in registers meanwhile.
template <class T, class Count>
JK_INLINE void SwapWithPartners(Matrix<T> a, int columns, Count count, auto&& partner) {
  constexpr int kTile = kIsComplex<T> ? 2 : 4;
  const auto swap_tile = [&](int first, auto width) JK_LAMBDA {
    T* const tile = &a(0, first);
    T held[width.value];
    For(0, width, [&](int j) JK_LAMBDA { held[j] = tile[j * a.column_stride]; });
    For(0, count, [&](int i) JK_LAMBDA {
      const RowPartner<RealOf<T>> row = partner(i);
      For(0, width, [&](int j) JK_LAMBDA {
        T& entry = tile[row.distance + j * a.column_stride];
        T other = entry;
        entry = Select(row.lanes, held[j], other);
        held[j] = Select(row.lanes, other, held[j]);
      });
    });
    For(0, width, [&](int j) JK_LAMBDA { tile[j * a.column_stride] = held[j]; });
  };
  int j = 0;
  for (; j + kTile <= columns; j += kTile) swap_tile(j, Fixed<kTile>{});
  for (; j < columns; ++j) swap_tile(j, Fixed<1>{});
}

// Swaps `row` with row `other`, which in every lane is `row` or lies in [least, rows). `other` may
// be a scalar where all lanes agree.
template <class T, class Row, class Rows, class Columns>
JK_INLINE void SwapRows(Matrix<T> a, int row, Row other, int least, Rows rows, Columns columns) {
  using V = RealOf<T>;
  constexpr int kWidth = kWidthOf<Row>;
  if constexpr (kIsFixed<Rows>) {
    For(least, rows, [&](int i) JK_LAMBDA {
      const Mask<Row> chosen = other == Splat<Row>(i);
      For(0, columns, [&](int j) JK_LAMBDA { SwapWhere(chosen, a(row, j), a(i, j)); });
    });
  } else if constexpr (kWidth == 1) {
    const int i = static_cast<int>(other);
    if (i != row) For(0, columns, [&](int j) JK_LAMBDA { Exchange(a(row, j), a(i, j)); });
  } else if (rows - least <= kWidth) {
    // A pass for each row, or else for each lane, whichever are fewer.
    SwapWithPartners(a.From(row, 0), columns, rows - least, [&](int i) JK_LAMBDA {
      return RowPartner<V>{(least + i - row) * a.row_stride, other == Splat<V>(least + i)};
    });
  } else if (Any<V>(other != Splat<V>(row))) {
    Index distance[kWidth];
    For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA {
      distance[lane] = (static_cast<int>(LaneAt(other, lane)) - row) * a.row_stride;
    });
    SwapWithPartners(a.From(row, 0), columns, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA {
      return RowPartner<V>{distance[lane], LaneNumbers<V>() == Splat<V>(lane)};
    });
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
