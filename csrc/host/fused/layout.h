// The head of a plan: how the batch is cut up, and the memory that steps must stay within.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "host/fused/frame.h"
#include "host/fused/reader.h"
#include "host/isa.h"

namespace jaxkernels::fused {

#if defined(__x86_64__)
inline constexpr std::string_view kArchitecture = "x86_64";
#elif defined(__aarch64__)
inline constexpr std::string_view kArchitecture = "aarch64";
#else
inline constexpr std::string_view kArchitecture = "another architecture";
#endif

struct Layout {
  explicit Layout(Reader& reader);

  // Reads the place of an array of `rows` rows, each of which holds one number for every lane.
  Place ReadPlace(Reader& reader, int64_t rows, int64_t row_bytes) const;

  // The widest lane code, up to the plan's, whose vectors divide a row.
  Isa IsaForRows(int64_t row_bytes) const;

  Isa isa;
  int width;
  std::vector<int64_t> batch_shape;
  int64_t batch = 1, groups, chunks;
  double nanoseconds;
  std::vector<int64_t> buffer_bytes;
  std::optional<int64_t> gave_up, states;
  int64_t scratch_bytes, state_bytes;
};

// How many numbers of `bytes` each a vector holds.
constexpr int NativeWidth(Isa isa, int64_t bytes) {
  return isa == Isa::kScalar ? 1 : (8 << static_cast<int>(isa)) / bytes;
}

}  // namespace jaxkernels::fused
