// What generated code and the steps that it calls have in common. Saved modules depend on it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jaxkernels::fused {

inline constexpr int kMostLanes = 64;
inline constexpr int64_t kLineBytes = 64;

struct Frame;
class Interruption;

// Generated code has no unwind information, so `run` never throws.
struct Step {
  using Function = void (*)(const Step&, const Frame&) noexcept;
  Function run = nullptr;
  int64_t workspace_bytes = 0;
};

struct Frame {
  std::byte* scratch;
  std::byte* state;
  void* const* buffers;
  const Step* const* steps;
  int64_t first;
  int64_t outcome;

  // Only steps read the rest.
  int64_t members;  // The lanes that are not spare.
  int64_t chunk;
  std::byte* workspace;  // For one step at a time.
  Interruption* interruption;
};
static_assert(offsetof(Frame, outcome) == 40 && offsetof(Step, run) == 0);

enum class Exit : int32_t { kFinished, kGaveUp, kVotesNo, kVotesYes };
using Kernel = Exit (*)(Frame*);

// Where an array of lanes starts.
struct Place {
  bool in_state;
  int64_t offset;

  std::byte* In(const Frame& frame) const {
    return (in_state ? frame.state : frame.scratch) + offset;
  }
};

}  // namespace jaxkernels::fused
