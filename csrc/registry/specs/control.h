// Ordered and generalised Schur forms, and the steps of the equations of control. A member that is
// not finite, or that fails, is filled with NaN.
#pragma once

#include "registry/specs/matrix_functions.h"
#include "registry/target.h"

namespace jaxkernels {

// b(i, j) = a(origins[i], origins[j]) factors[j] / factors[i].
inline constexpr Spec kGebal{"jaxkernels_gebal",
                             "a:(n,n) -> b:(n,n), factors:real(n), origins:int32(n)",
                             "permute:bool, scale:bool"};

// Solves x - a x b = c, and reads only the upper triangles of a and b.
inline constexpr Spec kTrstein{"jaxkernels_trstein",
                               "shared a:(m,m), shared b:(n,n), c:(m,n) -> x:(m,n)", "", nullptr,
                               kComplexDTypes};

// Moves the eigenvalues of a Schur form whose `chosen` is not zero to the front.
inline constexpr Spec kTrsen{"jaxkernels_trsen",
                             "t:(n,n), z:(n,n), chosen:int32(n) -> new_t:(n,n), new_z:(n,n)"};

inline void CheckPencilBases(const Call& call) {
  const int n = call.Size('n'), p = call.Size('p'), r = call.Size('r');
  Require((p == n || p == 0) && (r == n || r == 0), "q and z must have n columns, or none");
}

// (a, b) = q (s, t) z^H, whose eigenvalues are alpha / beta.
inline constexpr Spec kGges{
    "jaxkernels_gges",
    "a:(n,n), b:(n,n) -> s:(n,n), t:(n,n), q:(n,p), z:(n,r), alpha:complex(n), beta:real(n)", "",
    CheckPencilBases};

// What trsen does, for the results of gges.
inline constexpr Spec kTgsen{
    "jaxkernels_tgsen",
    "s:(n,n), t:(n,n), q:(n,p), z:(n,r), chosen:int32(n) -> new_s:(n,n), new_t:(n,n), "
    "new_q:(n,p), new_z:(n,r), alpha:complex(n), beta:real(n)",
    "", CheckPencilBases};

// The right eigenvectors of (s, t), in columns of moderate length.
inline constexpr Spec kTgevc{"jaxkernels_tgevc",
                             "s:(n,n), t:(n,n), alpha:complex(n), beta:real(n) -> x:complex(n,n)"};

}  // namespace jaxkernels
