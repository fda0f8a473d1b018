// The functions of the CUDA driver that loading and launching a cubin take. They are looked up at
// first use, so the library loads where there is no driver.
#pragma once

#include <cuda.h>

namespace jaxkernels::cubin {

struct Driver {
  Driver();

  decltype(&cuCtxGetCurrent) CtxGetCurrent;
  decltype(&cuCtxGetDevice) CtxGetDevice;
  decltype(&cuCtxGetId) CtxGetId;
  decltype(&cuDeviceGetAttribute) DeviceGetAttribute;
  decltype(&cuEventCreate) EventCreate;
  decltype(&cuEventDestroy) EventDestroy;
  decltype(&cuEventQuery) EventQuery;
  decltype(&cuEventRecord) EventRecord;
  decltype(&cuFuncGetAttribute) FuncGetAttribute;
  decltype(&cuFuncSetAttribute) FuncSetAttribute;
  decltype(&cuGetErrorString) GetErrorString;
  decltype(&cuLaunchCooperativeKernel) LaunchCooperativeKernel;
  decltype(&cuLaunchKernel) LaunchKernel;
  decltype(&cuMemsetD8Async) MemsetD8Async;
  decltype(&cuModuleGetFunction) ModuleGetFunction;
  decltype(&cuModuleLoadData) ModuleLoadData;
  decltype(&cuModuleUnload) ModuleUnload;
  decltype(&cuOccupancyMaxActiveBlocksPerMultiprocessor) MaxActiveBlocksPerMultiprocessor;
  decltype(&cuStreamIsCapturing) StreamIsCapturing;
  decltype(&cuThreadExchangeStreamCaptureMode) ThreadExchangeStreamCaptureMode;

  // Null before CUDA 12.4, whose headers do not declare it either.
  CUresult (*FuncGetParamInfo)(CUfunction, size_t index, size_t* offset, size_t* bytes);
};

// Throws if there is no driver, or it is too old.
const Driver& Cu();

// Throws, with the driver's own text, unless `status` is success.
void Check(CUresult status, const char* doing);

// Of the current context's GPU.
int DeviceAttribute(CUdevice_attribute attribute);

}  // namespace jaxkernels::cubin
