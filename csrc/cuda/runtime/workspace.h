// Memory for what does not fit in shared memory. Block b has slot b of it.
#pragma once

#include "cuda/runtime/launch.h"

namespace jaxkernels {

// Limits `grid` to as many blocks as XLA's workspace has slots for, or returns false if it has
// none. In a forecast it asks for a slot for each multiprocessor.
bool FitToWorkspace(Grid& grid, const Call& call, size_t slot_bytes);

struct Slots {
  std::byte* first = nullptr;
  size_t bytes = 0;
  int* taken = nullptr;  // For slots that other calls may be using.

  // The whole block calls these two together.
  __device__ std::byte* Claim() const {
    if (taken) {
      // A slot's holder is a running block that waits for nothing else.
      while (threadIdx.x == 0 && atomicCAS(taken + blockIdx.x, 0, 1) != 0) {
      }
      __threadfence();
      __syncthreads();
    }
    return first + blockIdx.x * bytes;
  }
  __device__ void Release() const {
    if (!taken) return;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicCAS(taken + blockIdx.x, 1, 0);
  }
};

// Slots in XLA's workspace, or else in the library's small reserve. Limits `grid` likewise.
Slots FindSlots(Grid& grid, const Call& call, size_t slot_bytes);

}  // namespace jaxkernels
