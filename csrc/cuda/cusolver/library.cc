// Its headers come only in a wheel of 200 MB, so the few functions are called by their ABI: every
// argument is a pointer or an int.
#include "cuda/cusolver/library.h"

#include <map>
#include <mutex>
#include <string>

#include "cuda/runtime/device.h"
#include "cuda/runtime/nvidia_library.h"
#include "registry/dispatch.h"

namespace jaxkernels::cusolver {
namespace {

constexpr int kMajorVersion = CUDART_VERSION / 1000 - 1;

void* Library() {
  static void* const library = OpenNvidiaLibrary("cusolver", "libcusolver", kMajorVersion);
  return library;
}

template <class... Args>
void Invoke(const std::string& suffix, Args... args) {
  const std::string name = "cusolverDn" + suffix;
  void* const function = dlsym(Library(), name.c_str());
  if (!function) throw std::runtime_error("cuSOLVER has no function " + name);
  if (const int status = reinterpret_cast<int (*)(Args...)>(function)(args...)) {
    throw std::runtime_error(name + " failed with status " + std::to_string(status));
  }
}

// A handle has memory of its own, so each stream gets one. Streams outlive calls, in XLA's pool.
class Handle {
 public:
  explicit Handle(const Call& call) : entry_(Find(call.stream)), lock_(entry_.mutex) {
    if (!entry_.handle) Invoke("Create", &entry_.handle);
    Invoke("SetStream", entry_.handle, call.stream);
  }
  void* get() const { return entry_.handle; }

 private:
  struct Entry {
    std::mutex mutex;
    void* handle = nullptr;
  };

  static Entry& Find(void* stream) {
    // Never destroyed: XLA's threads may outlive static destructors.
    static auto* const mutex = new std::mutex;
    static auto* const entries = new std::map<std::pair<int, void*>, Entry>;
    int device;
    CheckCuda(cudaGetDevice(&device), "finding the current device");
    const std::lock_guard lock(*mutex);
    return (*entries)[{device, stream}];
  }

  Entry& entry_;
  std::lock_guard<std::mutex> lock_;
};

std::string NameOf(const Call& call, const Task& task) {
  return WithElement(call.dtype, [&]<class S>() {
    const char letter = "SDCZ"[2 * kIsComplex<S> + (sizeof(RealOf<S>) == 8)];
    const char* const names[] = {"potrf", "getrf", kIsComplex<S> ? "heevd" : "syevd"};
    return letter + std::string(names[task.routine]);
  });
}

}  // namespace

std::optional<int> WorkEntries(const Call& call, const Task& task) {
  cudaStreamCaptureStatus capture;
  CheckCuda(cudaStreamIsCapturing(static_cast<cudaStream_t>(call.stream), &capture),
            "asking whether the stream is being captured");
  if (capture != cudaStreamCaptureStatusNone || !Library()) return std::nullopt;
  const Handle handle(call);
  const std::string name = NameOf(call, task) + "_bufferSize";
  void* const none = nullptr;
  int entries = 0;
  if (task.routine == Task::kCholesky) {
    Invoke(name, handle.get(), int{task.upper}, task.n, none, task.n, &entries);
  } else if (task.routine == Task::kLu) {
    Invoke(name, handle.get(), task.m, task.n, none, task.m, &entries);
  } else {
    Invoke(name, handle.get(), int{task.vectors}, int{task.upper}, task.n, none, task.n, none,
           &entries);
  }
  return entries;
}

void Run(const Call& call, const Task& task, void* a, void* more, void* work, int work_entries,
         int32_t* info) {
  const Handle handle(call);
  const std::string name = NameOf(call, task);
  if (task.routine == Task::kCholesky) {
    Invoke(name, handle.get(), int{task.upper}, task.n, a, task.n, work, work_entries, info);
  } else if (task.routine == Task::kLu) {
    Invoke(name, handle.get(), task.m, task.n, a, task.m, work, more, info);
  } else {
    Invoke(name, handle.get(), int{task.vectors}, int{task.upper}, task.n, a, task.n, more, work,
           work_entries, info);
  }
}

}  // namespace jaxkernels::cusolver
