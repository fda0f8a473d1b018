// Householder reduction to upper Hessenberg form.
#pragma once

#include "cuda/schur/slot.h"

namespace jaxkernels::schur {

// Multiplies row `i` of `a` by I - tau v v^H, or by its conjugate. The head of v, an implied 1, is
// at k + 1, and its tail is below that in column k of `h`.
template <bool kConjugate, class S>
__device__ __forceinline__ void ReflectRow(SmallMatrix<S> a, int i, SmallMatrix<S> h, int k, int n,
                                           S tau) {
  const auto v = [&](int j) { return kConjugate ? Conj(h(j, k)) : h(j, k); };
  S product = a(i, k + 1);
#pragma unroll 4
  for (int j = k + 2; j < n; ++j) product = PlusProduct(product, a(i, j), v(j));
  product = product * (kConjugate ? Conj(tau) : tau);
  a(i, k + 1) = a(i, k + 1) - product;
#pragma unroll 2
  for (int j = k + 2; j < n; ++j) a(i, j) = MinusProduct(a(i, j), product, Conj(v(j)));
}

// Leaves the reflectors below the subdiagonal, and multiplies the slot's vectors by them. Their
// factors go to `taus` unless that is null.
template <class Crew, class S>
__device__ __forceinline__ void ReduceToHessenberg(const Slot<S>& slot, S* taus) {
  using R = RealOf<S>;
  const SmallMatrix<S> h = slot.h;
  const int n = slot.n;
  for (int k = 0; k + 1 < n; ++k) {
    const S head = h(k + 1, k);
    R tail_max = 0, tail_squares = 0;
    Share<Crew>(k + 2, n, [&](int i) { tail_max = Max(tail_max, AbsMax(h(i, k))); });
    tail_max = Crew::Reduce(tail_max, Larger{});
    const R scale = ReflectorScale(head, tail_max);
    Share<Crew>(k + 2, n, [&](int i) { tail_squares += AbsSquared(h(i, k) * scale); });
    const Reflector<S> reflector =
        ReflectorFromSums(head, tail_max, Crew::Reduce(tail_squares, Sum{}));
    const S tau = reflector.tau;
    if (taus && Crew::Rank() == 0) taus[k] = tau;
    if (Abs1(tau) == 0) continue;

    Share<Crew>(k + 2, n, [&](int i) { h(i, k) = reflector.VectorEntry(h(i, k)); });
    if (Crew::Rank() == 0) h(k + 1, k) = FromParts<S>(reflector.beta);
    Crew::Sync();
    Share<Crew>(0, n, [&](int i) { ReflectRow<false>(h, i, h, k, n, tau); });
    ShareFromLast<Crew>(0, slot.VectorRows(),
                        [&](int i) { ReflectRow<false>(slot.z, i, h, k, n, tau); });
    Crew::Sync();
    Share<Crew>(k + 1, n, [&](int j) { ReflectRow<true>(h.TransposedIf(true), j, h, k, n, tau); });
    Crew::Sync();
  }
}

}  // namespace jaxkernels::schur
