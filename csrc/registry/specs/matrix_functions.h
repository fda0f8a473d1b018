// Functions of matrices. A member with a non-finite operand is filled with NaN.
#pragma once

#include "registry/target.h"

namespace jaxkernels {

inline constexpr Spec kExpm{"jaxkernels_expm", "a:(n,n) -> x:(n,n)"};

// The derivative of the exponential at a, in the direction e.
inline constexpr Spec kExpmFrechet{"jaxkernels_expm_frechet", "shared a:(n,n), e:(n,n) -> x:(n,n)"};

// The rest work on complex Schur forms, and read only the upper triangles of t, a and b.
inline constexpr char kComplexDTypes[] = "complex64,complex128";

// The principal square root and logarithm, or NaN where there is none.
inline constexpr Spec kTrsqrt{"jaxkernels_trsqrt", "t:(n,n) -> x:(n,n)", "", nullptr,
                              kComplexDTypes};
inline constexpr Spec kTrlog{"jaxkernels_trlog", "t:(n,n) -> x:(n,n)", "", nullptr, kComplexDTypes};

// Solves a x + x b = c, or gives NaN if that is singular.
inline constexpr Spec kTrsyl{"jaxkernels_trsyl",
                             "shared a:(m,m), shared b:(n,n), c:(m,n) -> x:(m,n)", "", nullptr,
                             kComplexDTypes};

}  // namespace jaxkernels
