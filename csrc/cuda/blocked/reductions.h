// Reductions of a square matrix, which the reflectors overwrite. A real `band` has the diagonal in
// its row 0, and the entries next to that in row 1, with a zero after them.
#pragma once

#include "cuda/blocked/householder.h"

namespace jaxkernels::blocked {

// Both triangles are read. The n - 1 reflectors act on the rows after the first.
template <class S>
Reflectors<S> Tridiagonalize(Wave wave, const Stack<S>& a, int n, const Stack<S>& tau,
                             const Stack<double>& band);

// A = Q B P^T, for an upper bidiagonal B. P acts on the rows after the first.
template <class S>
struct BidiagonalBases {
  Reflectors<S> q, p;
};

// `tau` has two rows.
template <class S>
BidiagonalBases<S> Bidiagonalize(Wave wave, const Stack<S>& a, int n, const Stack<S>& tau,
                                 const Stack<double>& band);

// As ReduceToHessenberg. The n - 1 reflectors act on the rows after the first.
template <class S>
Reflectors<S> ReflectToHessenberg(Wave wave, const Stack<S>& a, int n, const Stack<S>& tau);

}  // namespace jaxkernels::blocked
