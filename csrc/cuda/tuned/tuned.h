// Hand-tuned variants of operations. Each stays only while it beats the driver, which
// `python -m benchmarks.builds generic` times. Each returns false, having done nothing, for a call
// that it does not suit, or that is too large for the shared memory and the workspace together.
#pragma once

#include "registry/specs/factorizations.h"
#include "registry/specs/qr.h"
#include "registry/specs/substitutions.h"

namespace jaxkernels::tuned {

// With a member in each thread's registers.
bool QrAlone(const Call& call, const QrProblem& problem);
bool EighAlone(const Call& call);
bool SvdAlone(const Call& call);

// Likewise for the smallest, and otherwise on a tile in a team's registers.
bool Cholesky(const Call& call, const CholeskyProblem& problem);
bool Lu(const Call& call, const LuProblem& problem);
bool Substitute(const Call& call, const SubstitutionProblem& problem);

// On a tile.
bool QrOnTile(const Call& call, const QrProblem& problem);

// With whole rows in each thread's registers.
bool EighInRows(const Call& call);
bool SvdInRows(const Call& call);

// In a team's slot.
bool Qr(const Call& call, const QrProblem& problem);
bool MultiplyByQ(const Call& call);
bool Eigh(const Call& call);
bool Svd(const Call& call);

}  // namespace jaxkernels::tuned
