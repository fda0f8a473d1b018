// Diagonalising the bands of reductions.h.
#pragma once

#include "cuda/blocked/wave.h"

namespace jaxkernels::blocked {

template <class R>
struct Spectrum {
  Stack<R> right, left;  // The vectors, unordered. A tridiagonal matrix has only right ones.
  Stack<int32_t> order;  // The column of each sorted value.
};

// Writes the values times their member's unit to `values`: eigenvalues ascending, or with kSingular
// singular values descending. The result lies in the wave's scratch.
template <class R, bool kSingular>
Spectrum<R> Diagonalize(Wave& wave, const Stack<double>& band, int n, const R* units,
                        const Stack<R>& values, int32_t* status);

// Sets the m by p matrix to the sorted vectors, of order n, continued by the identity.
template <class S>
void Embed(const Wave& wave, const Stack<S>& to, int m, int p, const Stack<RealOf<S>>& vectors,
           const Stack<int32_t>& order, int n);

}  // namespace jaxkernels::blocked
