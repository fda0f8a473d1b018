// One launch of a fused kernel. The test emulator has its own Enqueue.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace jaxkernels::fused {

struct Launch {
  std::string_view cubin, ptx;
  int64_t compute_capability;
  std::function<void()> verify;  // To be called before the code is loaded.
  int64_t blocks, threads;
  // If not 0, the blocks wait for each other. As many as the GPU holds at once are launched, and
  // this many must be.
  int64_t fewest_blocks;
  std::vector<void*> buffers;              // The kernel's parameters.
  std::span<const int64_t> cleared_bytes;  // At the start of each buffer.
};

// Never synchronises, so it can be captured in a command buffer.
void Enqueue(const Launch& launch, void* stream);

}  // namespace jaxkernels::fused
