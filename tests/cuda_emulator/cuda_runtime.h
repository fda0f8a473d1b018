// As much of CUDA as our kernels use, for the CPU. Each thread of a block is a fibre that runs
// until it has to wait, so a missing barrier tends to show as a wrong result.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define CUDART_VERSION 13000
#define __CUDA_ARCH_LIST__ 750, 800, 900

struct dim3 {
  unsigned x = 1;
  dim3() = default;
  dim3(unsigned value) : x(value) {}
};

// Generated kernels are libraries of their own, which link to these.
#pragma GCC visibility push(default)

// One block runs at a time in the whole process.
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern std::byte* dynamic_shared;

namespace emulator {
// Waits for the `peers`, and returns the words that they passed, by their lanes.
const unsigned* ExchangeInWarp(unsigned peers, unsigned word);
size_t MostSharedBytes();
void Run(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()>& kernel);
}  // namespace emulator

// __syncthreads_or is left out on purpose: see BlockAny in csrc/cuda/runtime/team.h.
int __syncthreads_count(int value);
// Lets the block's other warps run.
void __nanosleep(unsigned nanoseconds);

#pragma GCC visibility pop

inline void __syncthreads() { __syncthreads_count(0); }
inline void __syncwarp(unsigned peers = ~0u) { emulator::ExchangeInWarp(peers, 0); }
inline void __threadfence() {}
inline int atomicCAS(int* at, int expected, int value) {
  return *at == expected ? std::exchange(*at, value) : *at;
}

inline unsigned __shfl_sync(unsigned peers, unsigned word, int lane, int width = 32) {
  lane = threadIdx.x % 32 / width * width + (lane & (width - 1));
  const unsigned passed = emulator::ExchangeInWarp(peers, word)[lane];
  return peers >> lane & 1 ? passed : ~0u;
}
inline unsigned __shfl_xor_sync(unsigned mask, unsigned word, int distance) {
  return __shfl_sync(mask, word, threadIdx.x ^ distance);
}
inline unsigned __ballot_sync(unsigned peers, int value) {
  const unsigned* words = emulator::ExchangeInWarp(peers, value != 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= (words[lane] & 1) << lane;
  return bits & peers;
}
inline int __any_sync(unsigned mask, int value) { return __ballot_sync(mask, value) != 0; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
template <class Real>
Real rsqrt(Real x) {
  return 1 / std::sqrt(x);
}
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorNoKernelImageForDevice,
  cudaErrorNoDevice,
  cudaErrorInsufficientDriver
};
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrSingleToDoublePrecisionPerfRatio
};
using cudaStream_t = void*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t) { return "invalid launch configuration"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int*) { return cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
inline cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
// JAXKERNELS_EMULATED_GPU may list the values, in the order of cudaDeviceAttr.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
template <class T>
cudaError_t cudaGetSymbolAddress(void** address, T& symbol) {
  *address = &symbol;
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel, int, int) {
  return cudaSuccess;
}

template <class... Params, class... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                               const Args&... args) {
  if (config->blockDim.x > 1024 || config->blockDim.x % 32 != 0 ||
      config->dynamicSmemBytes > emulator::MostSharedBytes()) {
    return cudaErrorInvalidValue;
  }
  emulator::Run(config->gridDim, config->blockDim, config->dynamicSmemBytes,
                [&] { kernel(args...); });
  return cudaSuccess;
}
