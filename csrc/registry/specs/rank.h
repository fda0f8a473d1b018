// Factorisations that reveal rank or inertia, and changes of rank one. A failed member is NaN.
#pragma once

#include <algorithm>

#include "registry/target.h"

namespace jaxkernels {

// The upper factor of r^H r + w w^H, or of the difference.
inline constexpr Spec kCholeskyUpdate{
    "jaxkernels_cholesky_update", "shared r:(n,n), shared w:(n) -> factor:(n,n)", "downdate:bool"};

// a[:, order] = q r. With t = 0, p and s are as for jaxkernels_qr. With t = min(m, n) and
// (p, s) = (0, m), r and tau are as from jaxkernels_geqrf.
inline constexpr Spec kGeqp3{
    "jaxkernels_geqp3", "a:(m,n) -> q:(m,p), r:(s,n), tau:(t), order:int32(n)", "",
    [](const Call& call) {
      const int m = call.Size('m'), k = std::min(m, call.Size('n'));
      const int p = call.Size('p'), s = call.Size('s'), t = call.Size('t');
      Require((t == 0 && s == k && (p == k || p == 0)) || (t == 0 && s == m && p == m) ||
                  (t == k && s == m && p == 0),
              "q, r and tau must have the shapes of a reduced or complete QR, or of reflectors");
    }};

// a = factor d factor^H, or the transpose unless `hermitian`. factor[order] is unit triangular.
inline constexpr Spec kLdl{"jaxkernels_ldl", "a:(n,n) -> factor:(n,n), d:(n,n), order:int32(n)",
                           "lower:bool, hermitian:bool"};

}  // namespace jaxkernels
