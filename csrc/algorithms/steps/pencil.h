// A pair of matrices under unitary equivalence, q (s, t) z^H, and the rotations that change it.
// A lane with nothing to do is rotated by the identity, which can change only the sign of a zero.
// So no result may depend on that sign, and Restore clears it.
#pragma once

#include "algorithms/core/status.h"

namespace jaxkernels::inline JK_ISA {

// The unitary matrix [c, -conj(s); s, conj(c)].
template <class T>
struct Givens {
  T c, s;

  // Multiplies the row (x, y) by it.
  JK_INLINE void Apply(T& x, T& y) const {
    const T first = PlusProduct(x * c, y, s);
    y = MinusProduct(y * Conj(c), x, Conj(s));
    x = first;
  }
  // Whose Apply multiplies a column by the adjoint.
  JK_INLINE Givens Conjugate() const { return {Conj(c), Conj(s)}; }
};

// Its first column is along (f, g). It is the identity where g is zero or the lane is not `active`.
template <class T>
JK_INLINE Givens<T> GivensAlong(Mask<RealOf<T>> active, T f, T g) {
  using V = RealOf<T>;
  const Mask<V> turns = active & (AbsMax(g) != V{});
  const V scale = UnitScale(Max(AbsMax(f), AbsMax(g)));
  const T x = f * scale, y = g * scale;
  const V length = Sqrt(AbsSquared(x) + AbsSquared(y));
  return {Select(turns, FromParts<T>(Re(x) / length, Im(x) / length), FromParts<T>(Splat<V>(1))),
          Select(turns, FromParts<T>(Re(y) / length, Im(y) / length), T{})};
}

// Every thread of the team calls each function with the same arguments, and each ends in a barrier.
template <class T>
struct Pencil {
  using V = RealOf<T>;

  Matrix<T> s, t, q, z;
  int n;
  // Without t, it is one matrix under similarity.
  bool has_t, has_q, has_z;

  // Rows k and k + 1, which are zero in s and t before the columns given.
  JK_OUTLINE void RotateRows(const auto& team, int k, const Givens<T>& given, int first_in_s,
                             int first_in_t) const {
    const Givens<T> g = given, adjoint = g.Conjugate();
    team.Sync();
    RotatePair(team, s.Transposed(), k, adjoint, first_in_s, n);
    if (has_t) RotatePair(team, t.Transposed(), k, adjoint, first_in_t, n);
    if (has_q) RotatePair(team, q, k, g, 0, n);
    team.Sync();
  }

  // Columns k and k + 1, which are zero in s and t from the rows given.
  JK_OUTLINE void RotateColumns(const auto& team, int k, const Givens<T>& given, int end_in_s,
                                int end_in_t) const {
    const Givens<T> g = given;
    team.Sync();
    RotatePair(team, s, k, g, 0, Min(end_in_s, n));
    if (has_t) RotatePair(team, t, k, g, 0, end_in_t);
    if (has_z) RotatePair(team, z, k, g, 0, n);
    team.Sync();
  }

  // For an entry that no thread has read since the last barrier.
  static JK_INLINE void Clear(const auto& team, Mask<V> active, T& entry) {
    if (team.Rank() == 0) entry = Select(active, T{}, entry);
    team.Sync();
  }

 private:
  static JK_INLINE void RotatePair(const auto& team, Matrix<T> a, int k, Givens<T> g, int begin,
                                   int end) {
    Share(team, begin, end, [&](int i) JK_LAMBDA {
      T x = a(i, k), y = a(i, k + 1);
      g.Apply(x, y);
      a(i, k) = x;
      a(i, k + 1) = y;
    });
  }
};

template <class V>
struct Normalized {
  V unit;   // What the matrix was divided by.
  V noise;  // eps times its Frobenius norm since.
  Mask<V> finite;
};

// Brings the largest entry to about 1. A member that is not finite becomes zero.
template <class Team, class T>
JK_OUTLINE Normalized<RealOf<T>> Normalize(const Team& team, Matrix<T> a, int n) {
  using V = RealOf<T>;
  const V largest = LargestEntry(team, a, n, n);
  const V unit = PowerOfTwoBelow(largest), scale = InversePowerOfTwo(unit);
  const Mask<V> finite = IsFiniteSize(largest);
  const V squares = Sum(team, 0, n, [&](int i) JK_LAMBDA {
    V row{};
    for (int j = 0; j < n; ++j) {
      a(i, j) = Select(finite, a(i, j) * scale, T{});
      row += AbsSquared(a(i, j));
    }
    return row;
  });
  return {unit, Sqrt(squares) * Splat<V>(Limits<ScalarOf<T>>::kEpsilon), finite};
}

// Multiplies the `good` members by `unit`, and fills the others with NaN.
template <class Team, class T>
JK_OUTLINE void Restore(const Team& team, Matrix<T> a, int rows, int columns, RealOf<T> unit,
                        Mask<RealOf<T>> good) {
  ForEachEntry(team, rows, columns, [&](int i, int j) JK_LAMBDA {
    a(i, j) = Select(good, a(i, j) * unit + T{}, AllNaN<T>());
  });
}

// Whether rows k and k + 1 of a real quasi-triangular matrix hold a 2 by 2 block.
template <class T>
JK_INLINE Mask<RealOf<T>> StartsBlock(Matrix<T> s, int n, int k) {
  using V = RealOf<T>;
  if (kIsComplex<T> || k < 0 || k + 1 >= n) return V{} != V{};
  return Re(s(k + 1, k)) != V{};
}

}  // namespace jaxkernels::inline JK_ISA
