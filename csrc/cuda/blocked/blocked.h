// Factorisations of matrices too large for one block. Each is a sequence of launches over the
// batch, with most of the arithmetic in products that many blocks share. Each returns false, having
// done nothing, if the workspace does not hold one member's scratch.
#pragma once

#include "registry/specs/factorizations.h"
#include "registry/specs/qr.h"
#include "registry/specs/substitutions.h"

namespace jaxkernels::blocked {

bool Cholesky(const Call& call, const CholeskyProblem& problem);
bool Lu(const Call& call, const LuProblem& problem);
bool Substitute(const Call& call, const SubstitutionProblem& problem);
bool Qr(const Call& call, const QrProblem& problem);
bool MultiplyByQ(const Call& call);
bool Eigh(const Call& call);
bool Svd(const Call& call);
bool Hessenberg(const Call& call);
bool Schur(const Call& call);

}  // namespace jaxkernels::blocked
