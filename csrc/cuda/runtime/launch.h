// Starting kernels on XLA's stream. Nothing here synchronises or allocates, so a call can be
// captured in a command buffer.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>

#include "cuda/runtime/device.h"

namespace jaxkernels {

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

template <class... Params, class... Args>
void Launch(void (*kernel)(Params...), const Call& call, const Grid& grid, const Args&... args) {
  if (grid.blocks == 0 || call.forecast) return;
  Require(grid.blocks <= INT_MAX, "the batch needs more blocks than CUDA allows");
  if (grid.shared_bytes + kMostStaticShared > 48 * 1024) {
    // Always the same value, so concurrent calls cannot undercut each other.
    CheckCuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(CurrentDevice().dynamic_shared_bytes)),
              "raising a kernel's shared memory");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(call.stream);
  CheckCuda(cudaLaunchKernelEx(&config, kernel, args...), "launching a kernel");
}

JK_HOST_DEVICE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace jaxkernels
