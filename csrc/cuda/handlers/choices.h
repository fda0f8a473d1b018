// What the handlers share in choosing a kernel.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "cuda/tuning.h"
#include "registry/call.h"

namespace jaxkernels {

// False under JAXKERNELS_CUDA_GENERIC=1, for tests and benchmarks of the driver.
inline bool MayUseTuned() {
  static const bool generic = [] {
    const char* const given = std::getenv("JAXKERNELS_CUDA_GENERIC");
    return given && std::string_view(given) == "1";
  }();
  return !generic;
}

// These tell a forecast of a call that would run, but slowly.

inline void NoteLimitOnOrder(const Call& call, int order) {
  if (!call.forecast || order <= tuning::kLargestOrder) return;
  const std::string side = std::to_string(tuning::kLargestOrder);
  call.forecast->limit = "the CUDA kernel takes matrices up to " + side + "x" + side;
}

// `vectors` is the most that a unitary result has.
inline void NoteLimitOnArea(const Call& call, int rows, int columns, int vectors = 0) {
  if (!call.forecast) return;
  if (int64_t{std::max(rows, 1)} * std::max(columns, 1) > tuning::kLargestArea) {
    const std::string side = std::to_string(tuning::kLargestOrder);
    call.forecast->limit = "the CUDA kernel takes matrices up to the area of " + side + "x" + side;
  } else if (vectors > tuning::kLargestFullBasis) {
    call.forecast->limit =
        "the CUDA kernel forms full bases up to order " + std::to_string(tuning::kLargestFullBasis);
  }
}

}  // namespace jaxkernels
