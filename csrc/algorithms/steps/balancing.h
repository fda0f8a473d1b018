// Exact similarities that make eigenvalues easier to find: a permutation, then a diagonal scaling.
#pragma once

#include "algorithms/core/team.h"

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
    Exchange(LaneAt(x, lane), LaneAt(y, lane));
  }
}

template <class Team, class T>
JK_INLINE void SwapRowsInLane(const Team& team, Matrix<T> a, int i, int other, int n, int lane) {
  ForEach(team, 0, n, [&](int j) JK_LAMBDA { SwapInLane(a(i, j), a(other, j), lane); });
}

// Whether row i is zero in columns [first, last], apart from its diagonal entry.
template <class T>
JK_INLINE bool RowIsIsolated(Matrix<T> a, int i, int first, int last, int lane) {
  JK_ROLLED
  for (int j = last; j >= first; --j) {
    RealOf<T> magnitude = Abs1(a(i, j));
    if (j != i && LaneAt(magnitude, lane) != 0) return false;
  }
  return true;
}

// Moves isolated rows to the bottom of [first, n), and returns the last that remains.
template <class Team, class T>
JK_OUTLINE int SinkIsolatedRows(const Team& team, Matrix<T> a, int n, int first, int lane,
                                Matrix<IndexBalance<RealOf<T>>> indices) {
  for (int last = n - 1;; --last) {
    int i = last - team.Rank();
    while (i >= first && !RowIsIsolated(a, i, first, last, lane)) i -= team.Size();
    i = team.Reduce(i, Larger{});
    if (i < first) return last;
    if (team.Rank() == 0) {
      SwapInLane(indices[i].origin, indices[last].origin, lane);
      LaneAt(indices[last].coupled, lane) = 0;
    }
    if (i == last) continue;
    SwapRowsInLane(team, a, i, last, n, lane);
    SwapRowsInLane(team, a.Transposed(), i, last, n, lane);
  }
}

template <class V>
struct CrossNorms {
  V row, column;

  JK_INLINE CrossNorms operator+(CrossNorms other) const {
    return {row + other.row, column + other.column};
  }
};

}  // namespace balancing

// Permutes `a` towards upper triangular form, so that the eigenvalues which its zeros reveal come
// out exactly. Sets all n `indices`. Returns false if it is certain that nothing moved.
template <class Team, class T>
JK_OUTLINE bool IsolateEigenvalues(const Team& team, Matrix<T> a, int n,
                                   IndexBalance<RealOf<T>>* indices) {
  using V = RealOf<T>;
  // A cycle of nonzero entries through every index leaves nothing to isolate.
  V broken{};
  Share(team, 0, n, [&](int i) JK_LAMBDA {
    indices[i] = {Splat<V>(i), Splat<V>(1), Splat<V>(1)};
    broken = Select(Abs1(a(i, i + 1 < n ? i + 1 : 0)) == V{}, Splat<V>(1), broken);
  });
  broken = team.Reduce(broken, Larger{});
  if (!Any<V>(broken != V{})) return false;
  for (int lane = 0; lane < kWidthOf<T>; ++lane) {
    if (LaneAt(broken, lane) == 0) continue;
    // The same, mirrored, raises isolated columns to the top.
    Matrix<T> view = a;
    Matrix<IndexBalance<V>> list{indices, 0};
    JK_ROLLED
    for (int side = 0, first = 0; side < 2; ++side) {
      first = n - 1 - balancing::SinkIsolatedRows(team, view, n, first, lane, list);
      view = view.Transposed().Reversed(n);
      list = list.ColumnsReversed(n);
    }
  }
  return true;
}

// Returns the rows of `z`, and the factors, to the order before IsolateEigenvalues.
template <class Team, class T>
JK_OUTLINE void UndoIsolation(const Team& team, Matrix<T> z, int n,
                              IndexBalance<RealOf<T>>* indices) {
  for (int lane = 0; lane < kWidthOf<T>; ++lane) {
    JK_ROLLED
    for (int i = 0; i < n; ++i) {
      for (int home; (home = static_cast<int>(LaneAt(indices[i].origin, lane))) != i;) {
        balancing::SwapRowsInLane(team, z, i, home, n, lane);
        Once(team, [&]() JK_LAMBDA {
          balancing::SwapInLane(indices[i].origin, indices[home].origin, lane);
          balancing::SwapInLane(indices[i].factor, indices[home].factor, lane);
        });
      }
    }
  }
}

// Scales the `wanted` members by powers of two until each coupled row has about the norm of its
// column. The norms include the diagonal, which stops a nearly triangular matrix from being scaled
// so far that its eigenvectors suffer (James, Langou and Lowery). Returns whether any changed.
template <class Team, class T>
JK_OUTLINE bool EqualizeNorms(const Team& team, Matrix<T> a, int n, Mask<RealOf<T>> wanted,
                              IndexBalance<RealOf<T>>* indices) {
  using V = RealOf<T>;
  // Entries and vectors in the working range can be multiplied by this without overflow.
  const V limit = Splat<V>(sizeof(ScalarOf<T>) == 4 ? 0x1p80 : 0x1p900);
  int passes = 0;
  for (bool changed = true; changed && passes < balancing::kMostPasses; ++passes) {
    changed = false;
    for (int i = 0; i < n; ++i) {
      const V so_far = indices[i].factor;
      const auto norms = Sum(team, 0, n, [&](int j) JK_LAMBDA {
        const V coupled = indices[j].coupled;
        return balancing::CrossNorms<V>{coupled * Abs1(a(i, j)), coupled * Abs1(a(j, i))};
      });
      const V row = norms.row, column = norms.column;
      const V lesser = Min(row, column) * indices[i].coupled;
      const Mask<V> uneven = wanted & (lesser > V{}) &
                             (Max(row, column) > Splat<V>(balancing::kLeastImbalance) * lesser);
      if (!Any<V>(uneven)) continue;
      const V even = so_far * PowerOfTwoBelow(Sqrt(row + row) / Sqrt(column));
      const V total = Select(uneven, Max(Min(even, limit), InversePowerOfTwo(limit)), so_far);
      const V factor = total * InversePowerOfTwo(so_far), inverse = InversePowerOfTwo(factor);
      changed |= Any<V>(total != so_far);
      ForEach(team, 0, n, [&](int j) JK_LAMBDA {
        if (j == i) {
          indices[i].factor = total;
        } else {
          a(i, j) = a(i, j) * inverse;
          a(j, i) = a(j, i) * factor;
        }
      });
    }
  }
  return passes > 1;
}

// Scaling magnifies the residuals of eigenvectors by up to the ratio of its extreme factors, as it
// does for Frank's matrix (Watkins, "A case where balancing is harmful"). That is worth checking,
// unless it shrank the matrix so much that the eigenvalues depend on it.
template <class V>
JK_INLINE Mask<V> ScalingIsDoubtful(V least_factor, V greatest_factor, V size_after_over_before) {
  return (greatest_factor > Splat<V>(4) * least_factor) &
         (size_after_over_before >= Splat<V>(1.0 / 64));
}

// Eigenvectors whose residual exceeds this many times n eps |a| are computed again without scaling.
inline constexpr double kEigResidualLimit = 6;

}  // namespace jaxkernels::inline JK_ISA
