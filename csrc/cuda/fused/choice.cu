// Choosing which of a saved module's programs the GPUs here run.
#include <cstdio>

#include "cuda/runtime/attributes.h"
#include "registry/fused_module.h"

namespace jaxkernels::fused {
namespace {

// sm_90-132 is for that architecture with at least so many multiprocessors, and ptx-13000 for a
// driver of at least that version. Any visible GPU may get the module, so all must do.
bool GpusRun(std::string_view name) {
  int driver = 0, count = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return false;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) return false;
  const std::string text(name);
  int least = 0, architecture = 0;
  if (std::sscanf(text.c_str(), "ptx-%9d", &least) == 1) return driver >= least;
  if (std::sscanf(text.c_str(), "sm_%9d-%9d", &architecture, &least) != 2) return false;
  for (int device = 0; device < count; ++device) {
    if (ArchitectureOf(device) != architecture ||
        AttributeOf(device, cudaDevAttrMultiProcessorCount) < least) {
      return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace jaxkernels::fused

jaxkernels_program jaxkernels_prepare_module(void* module, size_t size, int use_code, char* error,
                                             size_t error_size) {
  using namespace jaxkernels::fused;
  return PrepareOrReport(module, size, use_code ? GpusRun : nullptr, error, error_size);
}
