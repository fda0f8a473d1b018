// The matrix exponential of large matrices.
#pragma once

#include "registry/call.h"

namespace jaxkernels {

void ExponentialWithBlas(const Call& call, bool derivative);

}  // namespace jaxkernels
