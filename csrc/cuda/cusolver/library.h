// cuSOLVER, loaded at first use. It takes one column-major matrix at a time.
#pragma once

#include <optional>

#include "registry/call.h"

namespace jaxkernels::cusolver {

struct Task {
  enum { kCholesky, kLu, kEigh } routine;
  int m, n;
  bool upper = false, vectors = false;
};

// The entries of workspace that it asks for. None if it is not installed, or if the call is being
// captured in a command buffer, since it may allocate and synchronise.
std::optional<int> WorkEntries(const Call& call, const Task& task);

// `more` gets LU's pivots, counted from 1, or the eigenvalues. `info` is LAPACK's.
void Run(const Call& call, const Task& task, void* a, void* more, void* work, int work_entries,
         int32_t* info);

}  // namespace jaxkernels::cusolver
