// The Host kernels behind the matrix product. No size is zero here.
#pragma once

#include "host/tuning.h"
#include "registry/specs/product.h"

namespace jaxkernels {

template <Isa>
void MultiplyInTiles(const ProductProblem& problem, ThreadPool& pool);

void MultiplyWithBlas(const ProductProblem& problem, ThreadPool& pool);

}  // namespace jaxkernels
