#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cuda/runtime/attributes.h"
#include "jaxkernels/c_api.h"

namespace jaxkernels {
namespace {

// Architectures are numbered as in sm_75.
constexpr int kOldestArchitecture = 75;
constexpr int kBuilt[] = {__CUDA_ARCH_LIST__};  // Each times ten.
#ifndef JK_OLDEST_PTX
#define JK_OLDEST_PTX 0
#endif

constexpr jaxkernels_gpu kH100{132, 2, 227 * 1024, nullptr};

size_t ReadSharedCap() {
  const char* const given = std::getenv("JAXKERNELS_CUDA_SHARED_KIB");
  const std::string_view text = given ? given : "";
  if (text.empty()) return SIZE_MAX;
  uint32_t kib = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, kib).ptr != end || kib < kLeastSharedBytes / 1024) {
    throw InvalidArgument("JAXKERNELS_CUDA_SHARED_KIB is '" + std::string(text) +
                          "', but must be a whole number of at least 64");
  }
  return size_t{kib} * 1024;
}

size_t Capped(size_t shared_bytes) {
  static const size_t cap = ReadSharedCap();
  return std::min(shared_bytes, cap);
}

size_t SharedBytesOf(int device) {
  return Capped(AttributeOf(device, cudaDevAttrMaxSharedMemoryPerBlockOptin));
}

// Machine code runs on later GPUs of its generation. A driver as new as the toolkit compiles PTX.
void RequireCodeFor(int device, int driver_version) {
  const int architecture = ArchitectureOf(device);
  const std::string subject =
      "GPU " + std::to_string(device) + " is sm_" + std::to_string(architecture);
  if (architecture < kOldestArchitecture) {
    throw std::runtime_error(subject + ", and the kernels need sm_75 or later");
  }
  const bool machine_code = std::ranges::any_of(kBuilt, [&](int built) {
    return built / 100 == architecture / 10 && built / 10 <= architecture;
  });
  const int oldest_ptx = JK_OLDEST_PTX;
  const bool ptx = oldest_ptx > 0 && oldest_ptx <= architecture;
  if (machine_code || (ptx && driver_version >= CUDART_VERSION)) return;
  throw std::runtime_error(subject + ", and the kernels were " + DescribeBuild() +
                           (ptx ? "; update the driver, or " : "; ") +
                           "reinstall jaxkernels on this machine");
}

// It creates no context, which would take memory on GPUs that the process does not use.
void Survey(jaxkernels_gpu& least) {
  least.shared_bytes = Capped(least.shared_bytes);
  int driver_version = 0, count = 0;
  if (cudaDriverGetVersion(&driver_version) != cudaSuccess || driver_version == 0) return;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaErrorNoDevice) CheckCuda(status, "counting the GPUs");
  for (int device = 0; device < count; ++device) {
    RequireCodeFor(device, driver_version);
    const jaxkernels_gpu gpu{AttributeOf(device, cudaDevAttrMultiProcessorCount),
                             AttributeOf(device, cudaDevAttrSingleToDoublePrecisionPerfRatio),
                             SharedBytesOf(device), nullptr};
    if (device == 0) least = gpu;
    least = {std::min(least.multiprocessors, gpu.multiprocessors),
             std::max(least.float64_slowdown, gpu.float64_slowdown),
             std::min(least.shared_bytes, gpu.shared_bytes), nullptr};
  }
}

struct LocalGpus {
  jaxkernels_gpu least = kH100;
  std::string unsupported;

  LocalGpus() {
    try {
      Survey(least);
    } catch (const std::exception& failure) {
      unsupported = failure.what();
      least.unsupported = unsupported.c_str();
    }
  }
};

// A user's library must not take another's jaxkernels_get_gpu for its own.
const jaxkernels_gpu& LeastLocalGpu() {
  static const auto* gpus = new LocalGpus;
  return gpus->least;
}

}  // namespace

void CheckCuda(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  std::string message = std::string("CUDA failed ") + doing + ": " + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInsufficientDriver) {
    message += " (the library is " + DescribeBuild() + "; reinstall jaxkernels on this machine)";
  }
  cudaGetLastError();
  throw std::runtime_error(message);
}

Device CurrentDevice() {
  int device = 0;
  CheckCuda(cudaGetDevice(&device), "finding the GPU");
  return {AttributeOf(device, cudaDevAttrMultiProcessorCount),
          SharedBytesOf(device) - kMostStaticShared};
}

Device DeviceFor(const Call& call) {
  if (!call.forecast) return CurrentDevice();
  if (call.forecast->portable)
    return {kH100.multiprocessors, kLeastSharedBytes - kMostStaticShared};
  return {LeastLocalGpu().multiprocessors, LeastLocalGpu().shared_bytes - kMostStaticShared};
}

std::string DescribeBuild() {
  std::string text = "built with CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
                     std::to_string(CUDART_VERSION % 1000 / 10) + " for";
  for (const int architecture : kBuilt) text += " sm_" + std::to_string(architecture / 10);
  return text;
}

}  // namespace jaxkernels

const jaxkernels_gpu* jaxkernels_get_gpu(void) { return &jaxkernels::LeastLocalGpu(); }
