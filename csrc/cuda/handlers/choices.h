// What the handlers share in choosing a kernel.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <string>
#include <string_view>

#include "cuda/tuning.h"
#include "registry/dispatch.h"

namespace jaxkernels {

// JAXKERNELS_CUDA_KERNELS, by which tests and benchmarks ask for `generic`, `blocked` or
// `cusolver`.
inline std::string_view WantedKernels() {
  static const std::string given = [] {
    const char* const text = std::getenv("JAXKERNELS_CUDA_KERNELS");
    return text ? text : "";
  }();
  return given;
}

inline bool MayUseTuned() { return WantedKernels() != "generic"; }

// Whether a call goes to cuda/blocked. Its largest matrix has these sides.
inline bool UsesBlocked(const Call& call, bool too_large_for_a_block, int rows, int columns) {
  if (!MayUseTuned()) return false;
  const bool asked = WantedKernels() == "blocked" || WantedKernels() == "cusolver";
  if (!too_large_for_a_block && (!asked || rows == 0)) return false;
  constexpr int64_t kOverhang = 128;  // Of a tile.
  Require((rows + kOverhang) * (columns + kOverhang) <= INT_MAX,
          "the matrices are too large: an array holds fewer than 2^31 numbers");
  if (call.forecast && too_large_for_a_block) call.forecast->method = "blocked";
  return true;
}

// `vectors` is the most that a unitary result has. `is_faster` asks for it where a block would do.
inline bool DecomposesBlocked(const Call& call, int rows, int columns, int vectors,
                              bool is_faster) {
  const bool large = is_faster ||
                     int64_t{std::max(rows, 1)} * std::max(columns, 1) > tuning::kLargestArea ||
                     vectors > tuning::kLargestFullBasis;
  return UsesBlocked(call, large, std::max(rows, columns),
                     std::max(std::min(rows, columns), vectors));
}

}  // namespace jaxkernels
