#include "cuda/cubin/cache.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cuda/cubin/driver.h"
#include "registry/call.h"

namespace jaxkernels::cubin {
namespace {

// A context keeps this many recently used kernels, and unloads older ones when it safely can.
constexpr size_t kCapacity = 128;

struct Unload {
  void operator()(CUmodule module) const { Cu().ModuleUnload(module); }
  void operator()(CUevent event) const { Cu().EventDestroy(event); }
};

using Event = std::unique_ptr<CUevent_st, Unload>;

struct Loaded {
  std::string bytes, ptx, entry;
  std::unique_ptr<CUmod_st, Unload> module;
  Function function;
  CUstream stream = nullptr;
  Event retirement;  // Null, or recorded on `stream` after the last launch.
  // We cannot tell when a command buffer dies, and one event cannot follow two streams.
  bool pinned = false;
};

struct Cache {
  std::mutex mutex;
  std::list<Loaded> kernels;  // The most recently used first.
};

// Loading is no part of the work that this thread may be capturing in a command buffer.
class OutsideCapture {
 public:
  OutsideCapture() { Cu().ThreadExchangeStreamCaptureMode(&mode_); }
  ~OutsideCapture() { Cu().ThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

Cache& CurrentCache() {
  CUcontext context = nullptr;
  unsigned long long id = 0;  // Unlike the address, it is never reused.
  Check(Cu().CtxGetCurrent(&context), "finding the context");
  Check(Cu().CtxGetId(context, &id), "identifying the context");
  // Never destroyed: the driver may be gone by then.
  static auto* mutex = new std::mutex;
  static auto* caches = new std::map<unsigned long long, Cache>;
  const std::lock_guard lock(*mutex);
  return (*caches)[id];
}

// The driver takes no length, so it would read beyond a truncated file.
bool IsWholeElf(std::string_view bytes) {
  const auto holds = [&](uint64_t offset, uint64_t size) {
    return offset <= bytes.size() && size <= bytes.size() - offset;
  };
  Elf64_Ehdr file;
  Elf64_Shdr section;
  if (!holds(0, sizeof file) || !bytes.starts_with(ELFMAG)) return false;
  std::memcpy(&file, bytes.data(), sizeof file);
  if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_machine != EM_CUDA ||
      file.e_shentsize != sizeof section || !holds(file.e_shoff, file.e_shnum * sizeof section) ||
      !holds(file.e_phoff, uint64_t{file.e_phnum} * file.e_phentsize)) {
    return false;
  }
  for (size_t i = 0; i < file.e_shnum; ++i) {
    std::memcpy(&section, bytes.data() + file.e_shoff + i * sizeof section, sizeof section);
    // NVIDIA's own section types include some that, like SHT_NOBITS, take no room in the file.
    const bool in_file = section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
    if (in_file && !holds(section.sh_offset, section.sh_size)) return false;
  }
  return true;
}

Function Describe(CUmodule module, const std::string& entry) {
  Function function;
  const CUresult status = Cu().ModuleGetFunction(&function.handle, module, entry.c_str());
  if (status == CUDA_ERROR_NOT_FOUND) throw InvalidArgument("the cubin has no kernel " + entry);
  Check(status, "finding the kernel");

  if (Cu().FuncGetParamInfo) {
    auto& sizes = function.parameter_bytes.emplace();
    size_t offset = 0, size = 0;
    while (Cu().FuncGetParamInfo(function.handle, sizes.size(), &offset, &size) == CUDA_SUCCESS) {
      sizes.push_back(size);
    }
  }

  int static_bytes = 0;
  Check(Cu().FuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.handle),
        "asking for the kernel's shared memory");
  function.most_shared_bytes =
      DeviceAttribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - static_bytes;
  Check(Cu().FuncSetAttribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              function.most_shared_bytes),
        "raising the kernel's shared memory");
  return function;
}

CUmodule LoadModule(const Image& image, const Loaded& copies) {
  CUmodule module = nullptr;
  CUresult status = CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (!image.bytes.empty() || image.ptx.empty()) {
    Require(IsWholeElf(image.bytes), "the cubin is truncated, or is not a cubin");
    status = Cu().ModuleLoadData(&module, copies.bytes.data());
  }
  if (status != CUDA_SUCCESS && !image.ptx.empty()) {
    Check(Cu().ModuleLoadData(&module, copies.ptx.c_str()), "compiling the PTX");
    return module;
  }
  if (status != CUDA_SUCCESS) {
    const int ours = 10 * DeviceAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     DeviceAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (ours != image.compute_capability && status != CUDA_ERROR_OUT_OF_MEMORY) {
      throw InvalidArgument("the cubin is for another architecture: it was compiled for sm_" +
                            std::to_string(image.compute_capability) + ", and this GPU is sm_" +
                            std::to_string(ours));
    }
  }
  Check(status, "loading the cubin");
  return module;
}

Loaded Load(const Image& image) {
  if (image.verify) image.verify();
  Loaded loaded;
  loaded.bytes = image.bytes;
  loaded.ptx = image.ptx;
  loaded.entry = image.entry;
  loaded.module.reset(LoadModule(image, loaded));
  loaded.function = Describe(loaded.module.get(), loaded.entry);
  return loaded;
}

Event RecordEvent(CUstream stream) {
  CUevent handle = nullptr;
  Check(Cu().EventCreate(&handle, CU_EVENT_DISABLE_TIMING), "creating an event");
  Event event(handle);
  Check(Cu().EventRecord(handle, stream), "recording an event");
  return event;
}

// A kernel may still be queued, so it goes in two steps: an event is recorded behind it, and a
// later call unloads it if that has passed. Ordinary launches then need no event.
void Shrink(std::list<Loaded>& kernels, CUstream stream, bool capturing) {
  auto kernel = std::next(kernels.begin(), std::min(kernels.size(), kCapacity));
  while (kernel != kernels.end()) {
    if (kernel->retirement && Cu().EventQuery(kernel->retirement.get()) == CUDA_SUCCESS) {
      kernel = kernels.erase(kernel);
      continue;
    }
    if (!kernel->retirement && !kernel->pinned && !capturing && kernel->stream == stream) {
      kernel->retirement = RecordEvent(stream);
    }
    ++kernel;
  }
}

}  // namespace

void WithFunction(const Image& image, CUstream stream,
                  const std::function<void(const Function&)>& launch) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  Check(Cu().StreamIsCapturing(stream, &capture), "asking about the stream");
  const bool capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;

  Cache& cache = CurrentCache();
  const std::lock_guard lock(cache.mutex);
  auto& kernels = cache.kernels;
  const auto found = std::ranges::find_if(kernels, [&](const Loaded& kernel) {
    return kernel.entry == image.entry && kernel.bytes == image.bytes && kernel.ptx == image.ptx;
  });
  if (found != kernels.end()) {
    kernels.splice(kernels.begin(), kernels, found);
  } else {
    const OutsideCapture outside;
    Shrink(kernels, stream, capturing);
    kernels.push_front(Load(image));
    kernels.front().stream = stream;
  }

  Loaded& kernel = kernels.front();
  kernel.retirement.reset();
  kernel.pinned |= capturing || stream != kernel.stream;
  launch(kernel.function);
}

}  // namespace jaxkernels::cubin
