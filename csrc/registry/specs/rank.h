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

// a[order][:, order] is about factor factor^H, with columns of zeros from `rank` on. It reads the
// lower triangle, and stops at a pivot that is at most `rtol` times the first.
inline constexpr Spec kPstrf{
    "jaxkernels_pstrf", "a:(n,n), shared rtol:real() -> factor:(n,r), order:int32(n), rank:int32()",
    "", [](const Call& call) {
      Require(call.Size('r') <= call.Size('n'), "the factor must have no more columns than rows");
    }};

// Estimates 1 / (|a| |inverse of a|) from the factors of jaxkernels_getrf, in the 1-norm or, if
// `by_rows`, in the infinity norm.
inline constexpr Spec kGecon{"jaxkernels_gecon", "a:(n,n), lu:(n,n) -> rcond:real()",
                             "by_rows:bool"};

// a = factor d factor^H, or the transpose unless `hermitian`. factor[order] is unit triangular.
inline constexpr Spec kLdl{"jaxkernels_ldl", "a:(n,n) -> factor:(n,n), d:(n,n), order:int32(n)",
                           "lower:bool, hermitian:bool"};

}  // namespace jaxkernels
