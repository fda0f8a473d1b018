// What the functions of a complex upper-triangular matrix share.
#pragma once

#include "algorithms/core/elementary.h"
#include "algorithms/core/status.h"

namespace jaxkernels::inline JK_ISA {

// Clears what lies below the diagonal, and returns LargestEntry of the rest.
template <class Team, class T>
JK_OUTLINE RealOf<T> KeepUpper(const Team& team, Matrix<T> t, int n) {
  ForEach(team, 0, n, [&](int i) JK_LAMBDA {
    for (int j = 0; j < i; ++j) t(i, j) = T{};
  });
  return LargestEntry(team, t, n, n);
}

// sum - a(i, :) b(:, j), over [begin, end).
template <class T>
JK_INLINE T MinusDot(T sum, Matrix<T> a, int i, Matrix<T> b, int j, int begin, int end) {
  T dot{};
  for (int k = begin; k < end; ++k) dot = dot + a(i, k) * b(k, j);
  return sum - dot;
}

// Replaces the `active` members by their roots, a superdiagonal at a time. Between two eigenvalues
// that are zero or nearly so, a remainder of at most `noise` counts as zero.
template <class Team, class T>
JK_OUTLINE void TakeRoot(const Team& team, Matrix<T> t, int n, Mask<RealOf<T>> active,
                         RealOf<T> noise) {
  ForEach(team, 0, n,
          [&](int i) JK_LAMBDA { t(i, i) = Select(active, PrincipalRoot(t(i, i)), t(i, i)); });
  for (int distance = 1; distance < n; ++distance) {
    ForEach(team, 0, n - distance, [&](int i) JK_LAMBDA {
      const int j = i + distance;
      T rest = MinusDot(t(i, j), t, i, t, j, i + 1, j);
      T entry = Divisor<T>(t(i, i) + t(j, j)).Divide(rest);
      const Mask<RealOf<T>> spurious = (Abs1(rest) <= noise) & !(AbsSquared(entry) <= noise);
      t(i, j) = Select(active, Select(spurious, T{}, entry), t(i, j));
    });
  }
}

}  // namespace jaxkernels::inline JK_ISA
