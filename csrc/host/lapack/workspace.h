// Sizing the workspace of a LAPACK routine.
#pragma once

#include <algorithm>
#include <climits>

#include "algorithms/complex.h"
#include "registry/call.h"

namespace jaxkernels {

inline int CheckedWorkspace(double elements) {
  Require(elements < INT_MAX, "the matrix is too large for LAPACK's 32-bit workspace sizes");
  return std::max(static_cast<int>(elements), 1);
}

// Calls routine(work, -1) to ask how many elements it wants. The answer comes as an S, which may
// have rounded it down.
template <class S, class Routine>
int QueryWorkspace(const Routine& routine) {
  S answer{};
  routine(&answer, -1);
  return CheckedWorkspace(Re(answer) * (1.0 + Limits<ScalarOf<S>>::kEpsilon));
}

}  // namespace jaxkernels
