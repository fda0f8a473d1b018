// cuBLASLt's products, at full precision, for the blocked factorisations.
#pragma once

#include "registry/call.h"

namespace jaxkernels::cublaslt {

// Evenly spaced matrices.
struct Strided {
  void* data;
  int64_t row_stride, column_stride, pitch;
  bool conjugate;
};

// Sets each c to a b, or subtracts that. It is m by n, and the sums have k terms.
struct Update {
  int count, m, n, k;
  Strided a, b, c;
  bool subtracts;
};

// Returns false, having done nothing, if the library is missing or cannot take these views. The
// columns of c must be contiguous.
bool TryUpdate(const Call& call, DType dtype, const Update& update);

}  // namespace jaxkernels::cublaslt
