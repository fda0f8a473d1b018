// Hermitian eigenproblems and the SVD. The results' shapes choose which vectors are computed.
#pragma once

#include <algorithm>

#include "registry/target.h"

namespace jaxkernels {

// Ascending eigenvalues, and eigenvectors in the columns of v. For values alone p is 0.
inline constexpr Spec kSyevd{"jaxkernels_syevd", "a:(n,n) -> w:real(n), v:(n,p), status:int32()",
                             "lower:bool, symmetrize:bool", [](const Call& call) {
                               Require(call.Size('p') == call.Size('n') || call.Size('p') == 0,
                                       "v must have n columns, or none");
                             }};

// Descending singular values. (p, q) is (k, k) for the thin form, (m, n) for the full one, and
// (0, 0) for values alone.
inline constexpr Spec kGesdd{
    "jaxkernels_gesdd", "a:(m,n) -> s:real(k), u:(m,p), vh:(q,n), status:int32()", "",
    [](const Call& call) {
      const int m = call.Size('m'), n = call.Size('n'), k = call.Size('k');
      const int p = call.Size('p'), q = call.Size('q');
      Require(k == std::min(m, n), "s must have min(m, n) entries");
      Require((p == q && (p == k || p == 0)) || (p == m && q == n),
              "u and vh must have the shapes of a thin or full SVD, or be empty");
    }};

}  // namespace jaxkernels
