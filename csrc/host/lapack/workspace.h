// Sizing the workspace of a LAPACK routine, and checking what the routine returns.
#pragma once

#include <algorithm>
#include <climits>
#include <stdexcept>
#include <string>

#include "algorithms/core/complex.h"
#include "host/scratch.h"
#include "registry/call.h"

namespace jaxkernels {

// Returns `info`, unless it says that the routine refused an argument and did nothing.
inline int Checked(const char* routine, int info) {
  if (info >= 0) return info;
  throw std::runtime_error(std::string("LAPACK's ") + routine + " refused its argument " +
                           std::to_string(-info));
}

inline int CheckedWorkspace(double elements) {
  Require(elements < INT_MAX, "the matrix is too large for LAPACK's 32-bit workspace sizes");
  return std::max(static_cast<int>(elements), 1);
}

// LAPACK applies this many reflectors at a time, and fewer one by one.
inline constexpr int kLapackBlock = 32;

// A bound on the workspace for applying blocks of reflectors to `vectors` vectors. LAPACK works it
// out in 32 bits and does not notice an overflow, so callers check it beforehand.
constexpr double BlockedWorkspace(double vectors) { return vectors * kLapackBlock + 65 * 64; }

// Calls routine(work, size) with the workspace that it asks for, and returns its Checked info.
template <class S, class Routine>
int RunWithWorkspace(const char* name, const Routine& routine) {
  S answer{};
  Checked(name, routine(&answer, -1));
  // The answer comes as an S, which may have rounded it down.
  const int size = CheckedWorkspace(Re(answer) * (1.0 + Limits<ScalarOf<S>>::kEpsilon));
  return Checked(name, routine(Scratch<S>(size).data(), size));
}

}  // namespace jaxkernels
