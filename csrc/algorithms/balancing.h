// Exact similarities that make eigenvalues easier to find: a permutation, then a diagonal scaling.
#pragma once

#include "algorithms/reflector.h"

namespace jaxkernels::inline JK_ISA {

// What was done to one row and the column of the same index.
template <class V>
struct IndexBalance {
  V origin;   // Its index before the permutation.
  V coupled;  // 0 if its diagonal entry is known to be an eigenvalue, else 1.
  V factor;   // The column was multiplied by this, and the row divided.
};

namespace balancing {

inline constexpr int kMostPasses = 100;

// At this ratio of norms, a factor of two lowers their sum by a twentieth.
inline constexpr double kLeastImbalance = 7.0 / 3;

template <class T>
JK_INLINE void SwapInLane(T& x, T& y, int lane) {
  if constexpr (kIsComplex<T>) {
    SwapInLane(x.re, y.re, lane);
    SwapInLane(x.im, y.im, lane);
  } else {
    const LaneScalar<T> saved = LaneAt(x, lane);
    LaneAt(x, lane) = LaneAt(y, lane);
    LaneAt(y, lane) = saved;
  }
}

// Whether row i is zero in columns [first, last], apart from its diagonal entry.
template <class T>
JK_INLINE bool RowIsIsolated(Matrix<T> a, int i, int first, int last, int lane) {
  for (int j = last; j >= first; --j) {
    RealOf<T> magnitude = Abs1(a(i, j));
    if (j != i && LaneAt(magnitude, lane) != 0) return false;
  }
  return true;
}

// Moves isolated rows to the bottom of [first, last], and returns the last that remains.
template <class T>
JK_OUTLINE int SinkIsolatedRows(Matrix<T> a, int n, int first, int last, int lane,
                                Matrix<IndexBalance<RealOf<T>>> indices) {
  for (int i = last; i >= first;) {
    if (!RowIsIsolated(a, i, first, last, lane)) {
      --i;
      continue;
    }
    if (i != last) {
      for (int j = 0; j < n; ++j) SwapInLane(a(i, j), a(last, j), lane);
      for (int j = 0; j < n; ++j) SwapInLane(a(j, i), a(j, last), lane);
      SwapInLane(indices(i, 0).origin, indices(last, 0).origin, lane);
    }
    LaneAt(indices(last, 0).coupled, lane) = 0;
    i = --last;
  }
  return last;
}

}  // namespace balancing

// Permutes `a` towards upper triangular form, so that the eigenvalues which its zeros reveal come
// out exactly. Sets all n `indices`. Returns false if it is certain that nothing moved.
template <class T>
JK_OUTLINE bool IsolateEigenvalues(Matrix<T> a, int n, IndexBalance<RealOf<T>>* indices) {
  using V = RealOf<T>;
  // A cycle of nonzero entries through every index leaves nothing to isolate.
  V weakest = Abs1(a(n - 1, 0));
  for (int i = 0; i + 1 < n; ++i) weakest = Min(weakest, Abs1(a(i, i + 1)));
  for (int i = 0; i < n; ++i) indices[i] = {Splat<V>(i), Splat<V>(1), Splat<V>(1)};
  if (!Any<V>(weakest == V{})) return false;
  const Matrix<IndexBalance<V>> list{indices, 1};
  for (int lane = 0; lane < kWidthOf<T>; ++lane) {
    if (LaneAt(weakest, lane) != 0) continue;
    const int last = balancing::SinkIsolatedRows(a, n, 0, n - 1, lane, list);
    // The same, mirrored, raises isolated columns to the top.
    balancing::SinkIsolatedRows(a.Transposed().Reversed(n), n, n - 1 - last, n - 1, lane,
                                list.RowsReversed(n));
  }
  return true;
}

// Returns the rows of `z`, and the factors, to the order before IsolateEigenvalues.
template <class T>
JK_OUTLINE void UndoIsolation(Matrix<T> z, int n, IndexBalance<RealOf<T>>* indices) {
  for (int lane = 0; lane < kWidthOf<T>; ++lane) {
    for (int i = 0; i < n; ++i) {
      for (int home; (home = static_cast<int>(LaneAt(indices[i].origin, lane))) != i;) {
        for (int j = 0; j < n; ++j) balancing::SwapInLane(z(i, j), z(home, j), lane);
        balancing::SwapInLane(indices[i].origin, indices[home].origin, lane);
        balancing::SwapInLane(indices[i].factor, indices[home].factor, lane);
      }
    }
  }
}

// Scales by powers of two until each coupled row has about the norm of its column. The norms
// include the diagonal, which stops a nearly triangular matrix from being scaled so far that its
// eigenvectors suffer (James, Langou and Lowery).
template <class T>
JK_OUTLINE void EqualizeNorms(Matrix<T> a, int n, IndexBalance<RealOf<T>>* indices) {
  using V = RealOf<T>;
  // Entries and vectors in the working range can be multiplied by this without overflow.
  const V limit = Splat<V>(sizeof(ScalarOf<T>) == 4 ? 0x1p80 : 0x1p900);
  bool changed = true;
  for (int pass = 0; changed && pass < balancing::kMostPasses; ++pass) {
    changed = false;
    for (int i = 0; i < n; ++i) {
      V row{}, column{};
      for (int j = 0; j < n; ++j) {
        row += indices[j].coupled * Abs1(a(i, j));
        column += indices[j].coupled * Abs1(a(j, i));
      }
      const V lesser = Min(row, column) * indices[i].coupled;
      const Mask<V> uneven =
          (lesser > V{}) & (Max(row, column) > Splat<V>(balancing::kLeastImbalance) * lesser);
      if (!Any<V>(uneven)) continue;
      const V so_far = indices[i].factor;
      const V wanted = so_far * PowerOfTwoBelow(Sqrt(row + row) / Sqrt(column));
      const V total = Select(uneven, Max(Min(wanted, limit), InversePowerOfTwo(limit)), so_far);
      const V factor = total * InversePowerOfTwo(so_far), inverse = InversePowerOfTwo(factor);
      indices[i].factor = total;
      changed |= Any<V>(total != so_far);
      for (int j = 0; j < n; ++j) {
        if (j == i) continue;
        a(i, j) = a(i, j) * inverse;
        a(j, i) = a(j, i) * factor;
      }
    }
  }
}

// Scaling magnifies the residuals of eigenvectors by up to the ratio of its extreme factors, as it
// does for Frank's matrix (Watkins, "A case where balancing is harmful"). That is worth checking,
// unless it shrank the matrix so much that the eigenvalues depend on it.
template <class V>
JK_INLINE Mask<V> ScalingIsDoubtful(V least_factor, V greatest_factor, V size_after_over_before) {
  return (greatest_factor > Splat<V>(4) * least_factor) &
         (size_after_over_before >= Splat<V>(1.0 / 64));
}

}  // namespace jaxkernels::inline JK_ISA
