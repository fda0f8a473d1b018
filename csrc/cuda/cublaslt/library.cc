#include "cuda/cublaslt/library.h"

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include "cuda/runtime/nvidia_library.h"

namespace jaxkernels::cublaslt {
namespace {

void* TryOpen() { return OpenNvidiaLibrary("cublas", "libcublasLt", CUBLAS_VER_MAJOR); }

void* Open() {
  if (void* library = TryOpen()) return library;
  const std::string why = dlerror(), major = std::to_string(CUBLAS_VER_MAJOR);
  throw std::runtime_error("cannot load cuBLASLt (" + why + "). Install nvidia-cublas " + major +
                           ", or add the folder of libcublasLt.so." + major +
                           " to LD_LIBRARY_PATH");
}

}  // namespace

bool IsInstalled() {
  static const bool installed = TryOpen();
  return installed;
}

void* FindSymbol(const char* name) {
  static void* const library = Open();
  void* address = dlsym(library, name);
  if (!address) throw std::runtime_error(std::string("cuBLASLt has no function ") + name);
  return address;
}

void Check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(call) +
                           " failed: " + Lt().GetStatusString.Unchecked(status) + " (" +
                           Lt().GetStatusName.Unchecked(status) + ")");
}

const Library& Lt() {
  static const Library library;
  return library;
}

cublasLtHandle_t Handle(int device) {
  // Never destroyed: XLA's threads may outlive static destructors.
  static auto* const mutex = new std::mutex;
  static auto* const handles = new std::map<int, cublasLtHandle_t>;
  const std::lock_guard lock(*mutex);
  if (!handles->contains(device)) {
    cublasLtHandle_t handle;
    Lt().Create(&handle);
    handles->emplace(device, handle);
  }
  return handles->at(device);
}

}  // namespace jaxkernels::cublaslt
