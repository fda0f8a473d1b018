// The status of one matrix: 0 if good, k > 0 for its first bad pivot, or one of these.
#pragma once

#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

inline constexpr int kStatusNonFinite = -1;
inline constexpr int kStatusUnconverged = -2;

// Records that pivot `index`, counted from 0, is bad, unless an earlier one was.
template <class V>
JK_INLINE void NoteBadPivot(V& status, Mask<V> bad, int index) {
  status = Select(bad & (status == V{}), Splat<V>(index + 1), status);
}

// `probe` is a sum of ZeroIfFinite over the input.
template <class V>
JK_INLINE V WithInputStatus(V status, V probe) {
  return Select(probe == V{}, status, Splat<V>(kStatusNonFinite));
}

template <class V>
JK_INLINE Mask<V> IsFiniteSize(V size) {
  return size < Infinity<V>();
}

// A sum of ZeroIfFinite over the matrix.
template <class Team, class T, class Rows, class Columns>
JK_INLINE RealOf<T> ProbeFinite(const Team& team, Matrix<T> a, Rows rows, Columns columns) {
  return Sum(team, 0, rows, [&](int i) JK_LAMBDA {
    RealOf<T> row{};
    For(0, columns, [&](int j) JK_LAMBDA { row += ZeroIfFinite(a(i, j)); });
    return row;
  });
}

// The largest part of any entry, or infinity if one is not finite.
template <class Team, class T, class Size>
JK_INLINE RealOf<T> LargestEntry(const Team& team, Matrix<T> a, Size rows, Size columns) {
  return Largest(team, 0, rows, [&](int i) JK_LAMBDA {
    RealOf<T> largest{}, probe{};
    For(0, columns, [&](int j) JK_LAMBDA {
      largest = Max(largest, AbsMax(a(i, j)));
      probe += ZeroIfFinite(a(i, j));
    });
    return largest + probe;
  });
}

// Fills the members that are not `good` with NaN.
template <class Team, class T, class Rows, class Columns>
JK_INLINE void NaNUnless(const Team& team, Mask<RealOf<T>> good, Matrix<T> a, Rows rows,
                         Columns columns) {
  if (!Any<RealOf<T>>(!good)) return;
  ForEachEntry(team, rows, columns,
               [&](int i, int j) JK_LAMBDA { a(i, j) = Select(good, a(i, j), AllNaN<T>()); });
}

}  // namespace jaxkernels::inline JK_ISA
