// Small factorisations and solves, done on a kernel's arrays as they lie in lanes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/isa.h"
#include "registry/specs/factorizations.h"
#include "registry/specs/substitutions.h"

namespace jaxkernels::fused {

enum class DecompositionGoal { kEigh, kSvd, kReflectors };

// Of a square matrix.
struct DecompositionProblem {
  DecompositionGoal goal;
  DType dtype;
  int n;
  bool with_vectors = false, lower = true, symmetrize = false;
};

// Reflectors of any shape: `m` by `n`, of which `k` count.
struct ReflectorProblem {
  enum class Goal { kFactor, kFormQ, kMultiply } goal;
  DType dtype;
  int m, n, k;
  int rows = 0, columns = 0;  // Of what Q multiplies.
  bool left = true, adjoint = false;
};

// All that is known at load. The problems' pointers are null.
struct DirectProblem {
  // Solves for one vector of lanes. `arguments` are the operands, then the results.
  using Function = void (*)(const DirectProblem&, void* const* arguments, void* workspace);

  Function solve;
  int64_t workspace_vectors;
  ptrdiff_t blocks;  // The distance between an array's entries, in vectors.
  union {
    CholeskyProblem cholesky;
    LuProblem lu;
    DecompositionProblem decomposition;
    ReflectorProblem reflectors;
    SubstitutionProblem substitution = {};
    struct {
      int pivots, rows;
    } permutation;
  };
};

// Each sets `solve` and `workspace_vectors`, for a real problem with no empty axis. They are
// defined in host/lanes.
template <Isa>
void ChooseCholesky(DirectProblem& problem);
template <Isa>
void ChooseLu(DirectProblem& problem);
template <Isa>
void ChooseSubstitution(DirectProblem& problem);
template <Isa>
void ChoosePermutation(DirectProblem& problem);

// Leaves `solve` null for an order that it does not serve.
template <Isa>
void ChooseDecomposition(DirectProblem& problem);

// Likewise for arrays of several vectors to an entry.
template <Isa>
void ChooseReflectors(DirectProblem& problem);

}  // namespace jaxkernels::fused
