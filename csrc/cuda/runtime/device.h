// What the GPU allows.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "registry/call.h"

namespace jaxkernels {

// Throws, with CUDA's own text, unless `status` is success.
void CheckCuda(cudaError_t status, const char* doing);

// A block's shared memory on Turing, the oldest GPU that we support.
inline constexpr size_t kLeastSharedBytes = 64 * 1024;
// No kernel with dynamic shared memory has more than this in static arrays.
inline constexpr size_t kMostStaticShared = 10 * 1024;

struct Device {
  int multiprocessors;
  size_t dynamic_shared_bytes;  // That a block may have.
};

// The GPU of this thread, or the one that a forecast must allow for.
Device DeviceFor(const Call& call);
Device CurrentDevice();

// The toolkit and the architectures that this library has code for.
std::string DescribeBuild();

}  // namespace jaxkernels
