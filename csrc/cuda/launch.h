// Starting kernels on XLA's stream. Nothing here synchronises or allocates, so a call can be
// captured in a command buffer.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <climits>
#include <cstdint>

#include "algorithms/matrix.h"
#include "registry/call.h"

namespace jaxkernels {

// Throws, with CUDA's own text, unless `status` is success.
void CheckCuda(cudaError_t status, const char* doing);

// The dynamic shared memory that a block may have on the current GPU. This leaves
// kMostStaticShared for its static arrays.
inline constexpr size_t kMostStaticShared = 10 * 1024;
size_t DynamicSharedLimit();

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

template <class... Params, class... Args>
void Launch(void (*kernel)(Params...), const Call& call, const Grid& grid, const Args&... args) {
  if (grid.blocks == 0) return;
  Require(grid.blocks <= INT_MAX, "the batch needs more blocks than CUDA allows");
  if (grid.shared_bytes + kMostStaticShared > 48 * 1024) {
    // Always the same value, so concurrent calls cannot undercut each other.
    CheckCuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(DynamicSharedLimit())),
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

// Calls body(Fixed<size>{}) for the first of the sizes that is at least `n`.
template <int kSize, int... kLarger, class Body>
void WithCapacity(int n, Body&& body) {
  if (n <= kSize) return body(Fixed<kSize>{});
  if constexpr (sizeof...(kLarger) > 0) {
    WithCapacity<kLarger...>(n, body);
  } else {
    throw InvalidArgument("the matrices are larger than the CUDA kernel takes");
  }
}

}  // namespace jaxkernels
