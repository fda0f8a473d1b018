#include "cuda/cubin/driver.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace jaxkernels::cubin {

Driver::Driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(std::string("no CUDA driver: ") + dlerror());
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) {
      throw std::runtime_error(std::string("needs a driver for CUDA 12 or later, with ") + name);
    }
  };
  find(CtxGetCurrent, "cuCtxGetCurrent");
  find(CtxGetDevice, "cuCtxGetDevice");
  find(CtxGetId, "cuCtxGetId");
  find(DeviceGetAttribute, "cuDeviceGetAttribute");
  find(EventCreate, "cuEventCreate");
  find(EventDestroy, "cuEventDestroy_v2");
  find(EventQuery, "cuEventQuery");
  find(EventRecord, "cuEventRecord");
  find(FuncGetAttribute, "cuFuncGetAttribute");
  find(FuncSetAttribute, "cuFuncSetAttribute");
  find(GetErrorString, "cuGetErrorString");
  find(LaunchCooperativeKernel, "cuLaunchCooperativeKernel");
  find(LaunchKernel, "cuLaunchKernel");
  find(MaxActiveBlocksPerMultiprocessor, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  find(MemsetD8Async, "cuMemsetD8Async");
  find(ModuleGetFunction, "cuModuleGetFunction");
  find(ModuleLoadData, "cuModuleLoadData");
  find(ModuleUnload, "cuModuleUnload");
  find(StreamIsCapturing, "cuStreamIsCapturing");
  find(ThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode");
  FuncGetParamInfo =
      reinterpret_cast<decltype(FuncGetParamInfo)>(dlsym(library, "cuFuncGetParamInfo"));
}

const Driver& Cu() {
  static const Driver driver;
  return driver;
}

void Check(CUresult status, const char* doing) {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  Cu().GetErrorString(status, &text);
  throw std::runtime_error(std::string("CUDA failed ") + doing + ": " +
                           (text ? text : "error " + std::to_string(status)));
}

int DeviceAttribute(CUdevice_attribute attribute) {
  CUdevice device = 0;
  int value = 0;
  Check(Cu().CtxGetDevice(&device), "finding the GPU");
  Check(Cu().DeviceGetAttribute(&value, attribute, device), "asking about the GPU");
  return value;
}

}  // namespace jaxkernels::cubin
