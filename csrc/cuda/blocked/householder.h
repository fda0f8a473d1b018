// Householder QR, and products with Q. Reflectors are stored as in algorithms/steps/qr.h.
#pragma once

#include "cuda/blocked/wave.h"

namespace jaxkernels::blocked {

template <class S>
struct Reflectors {
  Stack<S> v, tau;
  int rows, count;
};

// Overwrites the m by n matrix, whose rows are contiguous, with R and the reflectors.
template <class S>
Reflectors<S> FactorQr(const Wave& wave, const Stack<S>& a, int m, int n, const Stack<S>& tau);

// Multiplies c on the left by Q, or by its adjoint.
template <class S>
void Reflect(const Wave& wave, const Reflectors<S>& q, bool adjoint, const Stack<S>& c,
             int columns);

}  // namespace jaxkernels::blocked
