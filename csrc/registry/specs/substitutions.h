// Solves with triangular factors. All three targets decode to one problem, and share its kernels.
#pragma once

#include "algorithms/steps/sweeps.h"
#include "registry/target.h"

namespace jaxkernels {

inline constexpr Spec kTrsm{
    "jaxkernels_trsm", "shared a:(n,n), b:(r,c) -> x:(r,c)",
    "left:bool, lower:bool, transpose:bool, conjugate:bool, unit_diagonal:bool",
    [](const Call& call) {
      Require(call.Size('n') == call.Size(call.Flag("left") ? 'r' : 'c'),
              "b must have as many rows (left) or columns (right) as a");
    }};

inline constexpr Spec kPotrs{"jaxkernels_potrs", "shared factor:(n,n), b:(n,k) -> x:(n,k)",
                             "lower:bool"};

inline constexpr Spec kGetrs{"jaxkernels_getrs",
                             "shared lu:(n,n), shared pivots:int32(n), b:(n,k) -> x:(n,k)",
                             "transpose:bool, conjugate:bool"};

struct SubstitutionProblem {
  DType dtype;
  int64_t batch;
  int n, k;      // Each member has k right-hand sides of length n,
  bool in_rows;  // which are the rows of a k by n matrix, or else the columns of an n by k one.
  Sweeps sweeps;
  Buffer a, pivots;
  const void* b;
  void* x;

  // Consecutive members that have their factors in common.
  JK_HOST_DEVICE int64_t Repeats() const {
    const bool pivoted = sweeps.pivoting != Pivoting::kNone;
    return pivoted && pivots.repeats < a.repeats ? pivots.repeats : a.repeats;
  }

  // Whether each right-hand side is contiguous, with the next one following it.
  JK_HOST_DEVICE bool Contiguous() const { return in_rows || k == 1; }
};

inline SubstitutionProblem DecodeTrsm(const Call& call) {
  // X op(A) = B is op(A)^T X^T = B^T.
  const bool right = !call.Flag("left");
  const Sweeps sweeps = TriangularSweeps(call.Flag("lower"), call.Flag("transpose") != right,
                                         call.Flag("conjugate"), call.Flag("unit_diagonal"));
  return {call.dtype,
          call.batch,
          call.Size('n'),
          call.Size(right ? 'r' : 'c'),
          right,
          sweeps,
          call.operands[0],
          {},
          call.operands[1].data,
          call.results[0].data};
}

inline SubstitutionProblem DecodePotrs(const Call& call) {
  return {call.dtype,          call.batch, call.Size('n'),
          call.Size('k'),      false,      CholeskySweeps(call.Flag("lower")),
          call.operands[0],    {},         call.operands[1].data,
          call.results[0].data};
}

inline SubstitutionProblem DecodeGetrs(const Call& call) {
  return {call.dtype,
          call.batch,
          call.Size('n'),
          call.Size('k'),
          false,
          LuSweeps(call.Flag("transpose"), call.Flag("conjugate")),
          call.operands[0],
          call.operands[1],
          call.operands[2].data,
          call.results[0].data};
}

}  // namespace jaxkernels
