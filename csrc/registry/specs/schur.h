// The nonsymmetric eigenproblem. The results' shapes choose which vectors are computed.
#pragma once

#include <algorithm>

#include "registry/target.h"

namespace jaxkernels {

// The Hessenberg form, with LAPACK's reflectors below it.
inline constexpr Spec kGehrd{
    "jaxkernels_gehrd", "a:(n,n) -> h:(n,n), tau:(k)", "", [](const Call& call) {
      Require(call.Size('k') == std::max(call.Size('n') - 1, 0), "tau must have n - 1 entries");
    }};

// a = z t z^H. For real input t is quasi-triangular, with its 2 by 2 blocks in standard form.
inline constexpr Spec kGees{"jaxkernels_gees", "a:(n,n) -> t:(n,n), z:(n,p), status:int32()", "",
                            [](const Call& call) {
                              Require(call.Size('p') == call.Size('n') || call.Size('p') == 0,
                                      "z must have n columns, or none");
                            }};

// Eigenvalues after balancing, and left and right unit eigenvectors in columns.
inline constexpr Spec kGeev{
    "jaxkernels_geev", "a:(n,n) -> w:complex(n), vl:complex(n,p), vr:complex(n,q), status:int32()",
    "", [](const Call& call) {
      const int n = call.Size('n'), p = call.Size('p'), q = call.Size('q');
      Require((p == n || p == 0) && (q == n || q == 0), "vl and vr must have n columns, or none");
    }};

}  // namespace jaxkernels
