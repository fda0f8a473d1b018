// The Host kernels behind the Cholesky, LU and substitution targets.
#pragma once

#include "host/isa.h"
#include "registry/specs/factorizations.h"
#include "registry/specs/substitutions.h"

namespace jaxkernels {

// A member of the batch in each lane.
template <Isa>
void CholeskyInLanes(const CholeskyProblem& problem, ThreadPool& pool);
template <Isa>
void LuInLanes(const LuProblem& problem, ThreadPool& pool);
template <Isa>
void SubstituteInLanes(const SubstitutionProblem& problem, ThreadPool& pool);

// One real, square matrix at a time, with its rows in the lanes.
template <Isa>
void CholeskyInRows(const CholeskyProblem& problem, ThreadPool& pool);
template <Isa>
void LuInRows(const LuProblem& problem, ThreadPool& pool);

// A right-hand side in each lane, for factors that many of them share.
template <Isa>
void SubstituteInColumnLanes(const SubstitutionProblem& problem, ThreadPool& pool);

void CholeskyWithLapack(const CholeskyProblem& problem, ThreadPool& pool);
void LuWithLapack(const LuProblem& problem, ThreadPool& pool);
void SubstituteWithBlas(const SubstitutionProblem& problem, ThreadPool& pool);

// Picks among the kernels above. `x` may be `b`.
void RunSubstitution(const SubstitutionProblem& problem, ThreadPool& pool);

}  // namespace jaxkernels
