// The cubins that are loaded in each CUDA context.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace jaxkernels::cubin {

struct Image {
  std::string_view bytes;
  std::string_view entry;
  int64_t compute_capability;  // Only for the message if the GPU cannot run it.
  std::string_view ptx = {};   // For the driver to compile, if there is no cubin for the GPU.
  std::function<void()> verify = {};  // Throws if the image is not to be loaded.
};

struct Function {
  CUfunction handle = nullptr;
  std::optional<std::vector<size_t>> parameter_bytes;  // If the driver can tell.
  int most_shared_bytes = 0;
};

// Calls `launch`, which enqueues work on `stream`, with the image's kernel as loaded in the current
// context. The kernel stays loaded for as long as that work may run. Thread-safe.
void WithFunction(const Image& image, CUstream stream,
                  const std::function<void(const Function&)>& launch);

}  // namespace jaxkernels::cubin
