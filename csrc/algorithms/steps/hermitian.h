// What counts as the input of an algorithm for Hermitian matrices.
#pragma once

#include "algorithms/core/team.h"

namespace jaxkernels::inline JK_ISA {

// An entry of (A + A^H) / 2. Halving first keeps entries near the largest float finite.
template <class T>
JK_INLINE T HermitianMean(T entry, T mirror) {
  const RealOf<T> half = Splat<RealOf<T>>(0.5);
  return entry * half + Conj(mirror) * half;
}

// The attributes that say which entries are read.
struct Triangle {
  bool lower, symmetrize;
};

// Leaves the matrix that they describe in the lower triangle.
template <class Team, class T, class Size>
JK_INLINE void FillLowerTriangle(const Team& team, Matrix<T> a, Size n, Triangle given) {
  ForEach(team, 0, n, [&](int j) JK_LAMBDA {
    a(j, j) = FromParts<T>(Re(a(j, j)));
    if (given.symmetrize) {
      For(j + 1, n, [&](int i) JK_LAMBDA { a(i, j) = HermitianMean(a(i, j), a(j, i)); });
    } else if (!given.lower) {
      For(j + 1, n, [&](int i) JK_LAMBDA { a(i, j) = Conj(a(j, i)); });
    }
  });
}

}  // namespace jaxkernels::inline JK_ISA
