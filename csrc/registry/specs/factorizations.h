// Cholesky and LU factorisations, and what is computed from them in one call.
#pragma once

#include <algorithm>

#include "algorithms/ops/goals.h"
#include "registry/target.h"

namespace jaxkernels {

inline constexpr Spec kPotrf{"jaxkernels_potrf", "a:(n,n) -> factor:(n,n), status:int32()",
                             "lower:bool, symmetrize:bool"};

inline constexpr Spec kGetrf{"jaxkernels_getrf",
                             "a:(m,n) -> lu:(m,n), pivots:int32(k), status:int32()", "",
                             [](const Call& call) {
                               Require(call.Size('k') == std::min(call.Size('m'), call.Size('n')),
                                       "pivots must have min(m, n) entries");
                             }};

inline constexpr Spec kPivotsToPermutation{
    "jaxkernels_lu_pivots_to_permutation", "pivots:(k) -> permutation:(n)", "",
    [](const Call& call) {
      Require(call.Size('k') <= call.Size('n'), "there are more pivots than rows to permute");
    },
    "int32"};

inline constexpr Spec kGesv{"jaxkernels_gesv", "a:(n,n), b:(n,k) -> x:(n,k), status:int32()"};
inline constexpr Spec kInv{"jaxkernels_inv", "a:(n,n) -> inverse:(n,n), status:int32()"};
inline constexpr Spec kDet{"jaxkernels_det", "a:(n,n) -> det:()"};
inline constexpr Spec kSlogdet{"jaxkernels_slogdet", "a:(n,n) -> sign:(), logabsdet:real()"};

struct LuProblem {
  LuGoal goal;
  DType dtype;
  int64_t batch;
  int m, n, k;  // A is m by n; there are k right-hand sides.
  const void* a;
  const void* b;
  void* out;  // The first result.
  int32_t* pivots;
  int32_t* status;
  void* logabsdet;
};

inline LuProblem DecodeLu(const Call& call, LuGoal goal) {
  const int n = call.Size('n');
  LuProblem problem{
      goal,    call.dtype,           call.batch, n,       n,      0, call.operands[0].data,
      nullptr, call.results[0].data, nullptr,    nullptr, nullptr};
  switch (goal) {
    case LuGoal::kFactors:
      problem.m = call.Size('m');
      problem.pivots = call.results[1].As<int32_t>();
      problem.status = call.results[2].As<int32_t>();
      break;
    case LuGoal::kSolve:
      problem.k = call.Size('k');
      problem.b = call.operands[1].data;
      problem.status = call.results[1].As<int32_t>();
      break;
    case LuGoal::kInverse:
      problem.k = n;
      problem.status = call.results[1].As<int32_t>();
      break;
    case LuGoal::kDet:
      break;
    case LuGoal::kSlogdet:
      problem.logabsdet = call.results[1].data;
      break;
  }
  return problem;
}

struct CholeskyProblem {
  DType dtype;
  int64_t batch;
  int n;
  bool lower, symmetrize;
  const void* a;
  void* factor;
  int32_t* status;
};

inline CholeskyProblem DecodeCholesky(const Call& call) {
  return {call.dtype,
          call.batch,
          call.Size('n'),
          call.Flag("lower"),
          call.Flag("symmetrize"),
          call.operands[0].data,
          call.results[0].data,
          call.results[1].As<int32_t>()};
}

}  // namespace jaxkernels
