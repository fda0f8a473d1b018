// Asking the driver about one GPU. This creates no context.
#pragma once

#include "cuda/runtime/device.h"

namespace jaxkernels {

inline int AttributeOf(int device, cudaDeviceAttr attribute) {
  int value = 0;
  CheckCuda(cudaDeviceGetAttribute(&value, attribute, device), "asking about the GPU");
  return value;
}

// As in sm_75.
inline int ArchitectureOf(int device) {
  return 10 * AttributeOf(device, cudaDevAttrComputeCapabilityMajor) +
         AttributeOf(device, cudaDevAttrComputeCapabilityMinor);
}

}  // namespace jaxkernels
