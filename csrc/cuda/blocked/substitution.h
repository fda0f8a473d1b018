// Solves with triangular matrices, in place. Only the triangle in use is read.
#pragma once

#include "algorithms/steps/sweeps.h"
#include "cuda/blocked/panel.h"

namespace jaxkernels::blocked {

template <class S>
struct LowerTriangle {
  enum Diagonal { kStored, kUnit, kReciprocals };

  Stack<S> a;
  Diagonal diagonal;
  Stack<S> reciprocals = {};  // Of the diagonal entries. A reciprocal may be zero.
};

// For an order of at most kPanelWidth, and k right-hand sides.
template <class S>
void SolveSmall(const Wave& wave, const LowerTriangle<S>& triangle, const Stack<S>& x, int n,
                int k);

// The pivots, if the sweeps have them, may be out of range.
template <class S>
void Substitute(const Wave& wave, const Sweeps& sweeps, const Stack<S>& a,
                const Stack<int32_t>& pivots, const Stack<S>& x, int n, int k);

}  // namespace jaxkernels::blocked
