// Launches a fused kernel that was compiled against generated_code.h. Its "cubin" is the path of
// that library. The emulated GPU holds one block at a time.
#include <dlfcn.h>
#include <pmmintrin.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "cuda/fused/launch.h"
#include "cuda_runtime.h"
#include "host/float_mode.h"
#include "registry/call.h"

void jaxkernels::fused::Enqueue(const Launch& launch, void*) {
  launch.verify();
  Require(launch.fewest_blocks <= 1, "the emulator holds one block at a time");
  void* const library = dlopen(std::string(launch.cubin).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const enter = library ? dlsym(library, "Enter") : nullptr;
  if (!enter) throw std::runtime_error(dlerror());
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    if (launch.cleared_bytes[i]) std::memset(launch.buffers[i], 0, launch.cleared_bytes[i]);
  }
  // Unlike a GPU, it flushes subnormals, as does XLA on the CPU, with which tests compare it.
  const FloatMode restored_afterwards(/*flush=*/true);
  emulator::Run(launch.fewest_blocks ? 1 : launch.blocks, launch.threads, 0, [&] {
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
    reinterpret_cast<void (*)(void* const*)>(enter)(launch.buffers.data());
  });
}
