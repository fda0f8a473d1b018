#include "host/fused/layout.h"

#include <algorithm>
#include <cmath>

#include "host/isa_names.h"

namespace jaxkernels::fused {
namespace {

Isa ReadIsa(Reader& reader) {
  if (const std::string_view architecture = reader.Text(); architecture != kArchitecture) {
    throw InvalidArgument("the kernel was compiled for " + std::string(architecture) +
                          ", and this processor is " + std::string(kArchitecture));
  }
  const std::string_view name = reader.Text();
  if (const std::optional<Isa> isa = FindUsableIsa(name)) return *isa;
  throw InvalidArgument("the kernel was compiled for " + std::string(name) +
                        ", and this processor and build run only: " + UsableIsaNames());
}

std::optional<int64_t> ReadOptionalBuffer(Reader& reader, const char* name, int64_t buffers) {
  const int64_t buffer = reader.Within(name, -1, buffers - 1);
  return buffer < 0 ? std::nullopt : std::optional(buffer);
}

}  // namespace

Layout::Layout(Reader& reader) : isa(ReadIsa(reader)) {
  width = reader.Within("width", 1, kMostLanes);
  Require(std::has_single_bit<unsigned>(width), "width must be a power of two");
  batch_shape = reader.List("an extent of the batch", 1);
  for (const int64_t extent : batch_shape) batch = CheckedProduct(batch, extent);
  groups = (batch + width - 1) / width;
  chunks = reader.Within("chunks", 1, groups);
  nanoseconds = reader.Real();
  Require(std::isfinite(nanoseconds) && nanoseconds >= 0, "nanoseconds must be a time");
  buffer_bytes = reader.List("a buffer's size", 0);
  gave_up = ReadOptionalBuffer(reader, "gave_up", std::ssize(buffer_bytes));
  states = ReadOptionalBuffer(reader, "states", std::ssize(buffer_bytes));
  scratch_bytes = reader.Within("scratch_bytes", 0);
  state_bytes = reader.Within("state_bytes", states ? kLineBytes : 0, states ? kLargestCount : 0);
  Require(scratch_bytes % kLineBytes == 0 && state_bytes % kLineBytes == 0,
          "scratch_bytes and state_bytes must be multiples of 64");
  Require(!gave_up || buffer_bytes[*gave_up] == 1, "the gave_up buffer must be one bool");
  if (states) {
    Require(chunks == groups, "with votes, each group must be a chunk");
    Require(buffer_bytes[*states] >= CheckedProduct(groups, state_bytes) + kLineBytes,
            "the states buffer is too small");
  }
}

Place Layout::ReadPlace(Reader& reader, int64_t rows, int64_t row_bytes) const {
  const bool in_state = reader.Within("in_state", 0, 1);
  const int64_t offset = reader.Within("an array's offset", in_state ? kLineBytes : 0);
  Require(offset + CheckedProduct(rows, row_bytes) <= (in_state ? state_bytes : scratch_bytes),
          "an array lies outside the kernel's memory");
  Require(offset % std::min(row_bytes, kLineBytes) == 0, "an array is not aligned to its lanes");
  return {in_state, offset};
}

Isa Layout::IsaForRows(int64_t row_bytes) const {
  Isa fitting = isa;
  while (fitting != Isa::kScalar && (!IsBuilt(fitting) || NativeWidth(fitting, 1) > row_bytes)) {
    fitting = static_cast<Isa>(static_cast<int>(fitting) - 1);
  }
  return fitting;
}

}  // namespace jaxkernels::fused
