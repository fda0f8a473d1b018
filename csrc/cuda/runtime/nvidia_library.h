// Loading one of the libraries that jax[cuda12] and jax[cuda13] install.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <string>

namespace jaxkernels {

// Null, with dlerror set, if it cannot be loaded. Before CUDA 13, each wheel has its own `folder`.
inline void* OpenNvidiaLibrary(std::string folder, const std::string& stem, int major_version) {
  const std::string name = stem + ".so." + std::to_string(major_version);
  if (void* loaded = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  if (CUDART_VERSION >= 13000) folder = "cu" + std::to_string(CUDART_VERSION / 1000);
  // The wheel's comes before the system's, because XLA will bind to the one loaded first.
  void* const in_wheel =
      dlopen(("$ORIGIN/../../nvidia/" + folder + "/lib/" + name).c_str(), RTLD_LAZY);
  return in_wheel ? in_wheel : dlopen(name.c_str(), RTLD_LAZY);
}

}  // namespace jaxkernels
