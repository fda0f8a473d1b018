#include <stdexcept>
#include <string>

#include "cuda/launch.h"
#include "registry/target.h"

namespace jaxkernels {

void CheckCuda(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  std::string message = std::string("CUDA failed ") + doing + ": " + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += " (the library is " + DescribeLibrary() + "; reinstall jaxkernels on this machine)";
  }
  cudaGetLastError();
  throw std::runtime_error(message);
}

size_t DynamicSharedLimit() {
  int device = 0, bytes = 0;
  CheckCuda(cudaGetDevice(&device), "finding the GPU");
  CheckCuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
            "asking for the size of shared memory");
  return bytes - kMostStaticShared;
}

std::string DescribeLibrary() {
  std::string text = "built with CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
                     std::to_string(CUDART_VERSION % 1000 / 10) + " for";
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    text += " sm_" + std::to_string(architecture / 10);
  }
  return text;
}

}  // namespace jaxkernels
