// Tridiagonal and band matrices. Bands are stored as in LAPACK, and their corners are not read.
#pragma once

#include <algorithm>

#include "registry/target.h"

namespace jaxkernels {

// The first entry of dl and the last of du are not read.
inline constexpr Spec kGtsv{
    "jaxkernels_gtsv",
    "shared dl:(n), shared d:(n), shared du:(n), b:(n,k) -> x:(n,k), status:int32()"};

// The matrix has f - w subdiagonals. Step k exchanges rows k and k + pivots[k].
inline constexpr Spec kGbtrf{"jaxkernels_gbtrf", "ab:(w,n) -> lu:(f,n), pivots:int32(n)", "",
                             [](const Call& call) {
                               const int subdiagonals = call.Size('f') - call.Size('w');
                               Require(subdiagonals >= 0 && subdiagonals < call.Size('w'),
                                       "lu must have one more row than ab for each subdiagonal");
                             }};

inline constexpr Spec kGbtrs{
    "jaxkernels_gbtrs", "shared lu:(f,n), shared pivots:int32(n), b:(n,k) -> x:(n,k)",
    "subdiagonals:int64, transpose:bool", [](const Call& call) {
      const int64_t subdiagonals = call.Find("subdiagonals").integer;
      Require(subdiagonals >= 0 && subdiagonals < (int64_t{call.Size('f')} + 1) / 2,
              "lu must have a row for the diagonal, and two for each subdiagonal");
    }};

inline void RequireDiagonal(const Call& call) {
  Require(call.Size('w') > 0, "the band must have a row for the diagonal");
}

inline constexpr Spec kPbtrf{"jaxkernels_pbtrf", "ab:(w,n) -> factor:(w,n)", "lower:bool",
                             RequireDiagonal};
inline constexpr Spec kPbtrs{"jaxkernels_pbtrs", "shared factor:(w,n), b:(n,k) -> x:(n,k)",
                             "lower:bool", RequireDiagonal};

inline void RequireOffDiagonal(const Call& call) {
  Require(call.Size('k') == std::max(call.Size('n') - 1, 0), "e must have n - 1 entries");
}

// Ascending eigenvalues, and eigenvectors in the columns of v. For values alone p is 0.
inline constexpr Spec kStev{"jaxkernels_stev", "d:(n), e:(k) -> w:(n), v:(n,p)", "",
                            [](const Call& call) {
                              RequireOffDiagonal(call);
                              Require(call.Size('p') == call.Size('n') || call.Size('p') == 0,
                                      "v must have n columns, or none");
                            },
                            "float32,float64"};

inline constexpr Spec kSytrd{"jaxkernels_sytrd",
                             "a:(n,n) -> reduced:(n,n), d:real(n), e:real(k), tau:(k)",
                             "lower:bool", RequireOffDiagonal};

}  // namespace jaxkernels
