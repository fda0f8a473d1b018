#include "cuda/fused/launch.h"

#include <algorithm>
#include <string>

#include "cuda/cubin/cache.h"
#include "cuda/cubin/driver.h"
#include "registry/call.h"

namespace jaxkernels::fused {
namespace {

using cubin::Check;
using cubin::Cu;

int64_t ResidentBlocks(const Launch& launch, CUfunction kernel) {
  int each = 0;
  Check(Cu().MaxActiveBlocksPerMultiprocessor(&each, kernel, launch.threads, 0),
        "asking how many blocks the GPU holds");
  const int64_t held = each * cubin::DeviceAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (held < launch.fewest_blocks) {
    throw InvalidArgument("the kernel was compiled for a GPU that holds " +
                          std::to_string(launch.fewest_blocks) +
                          " of its blocks at once, and this one holds " + std::to_string(held));
  }
  return std::min(held, launch.blocks);
}

void Start(const Launch& launch, const cubin::Function& kernel, CUstream stream) {
  Require(!kernel.parameter_bytes ||
              *kernel.parameter_bytes == std::vector(launch.buffers.size(), sizeof(void*)),
          "the kernel does not take a pointer to each operand and result");
  std::vector<void*> parameters;
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    parameters.push_back(const_cast<void**>(&launch.buffers[i]));
    if (const int64_t bytes = launch.cleared_bytes[i]) {
      Check(Cu().MemsetD8Async(reinterpret_cast<CUdeviceptr>(launch.buffers[i]), 0, bytes, stream),
            "clearing a result");
    }
  }
  Check(launch.fewest_blocks
            ? Cu().LaunchCooperativeKernel(kernel.handle, ResidentBlocks(launch, kernel.handle), 1,
                                           1, launch.threads, 1, 1, 0, stream, parameters.data())
            : Cu().LaunchKernel(kernel.handle, launch.blocks, 1, 1, launch.threads, 1, 1, 0, stream,
                                parameters.data(), nullptr),
        "launching the kernel");
}

}  // namespace

void Enqueue(const Launch& launch, void* stream) {
  const cubin::Image image{launch.cubin, "jaxkernels_fused", launch.compute_capability, launch.ptx,
                           launch.verify};
  const auto queue = static_cast<CUstream>(stream);
  cubin::WithFunction(image, queue,
                      [&](const cubin::Function& kernel) { Start(launch, kernel, queue); });
}

}  // namespace jaxkernels::fused
