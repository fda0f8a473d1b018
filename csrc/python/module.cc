// Hands the table of a kernel library to Python.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "jaxkernels/c_api.h"

namespace nb = nanobind;

namespace {

// Null if the library lacks it. The library is never unloaded: XLA keeps its handlers.
template <class Function>
Function* Find(const char* path, const char* name) {
  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!handle) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

nb::object TextOrNone(const char* text) { return text ? nb::object(nb::str(text)) : nb::none(); }

nb::tuple Load(const char* path) {
  const auto get_library = Find<decltype(jaxkernels_get_library)>(path, "jaxkernels_get_library");
  if (!get_library) throw std::runtime_error(std::string(path) + " is not a kernel library");
  const jaxkernels_library& library = *get_library();
  if (library.abi_version != JAXKERNELS_ABI_VERSION) {
    throw std::runtime_error(std::string(path) + " has ABI version " +
                             std::to_string(library.abi_version) + ", not " +
                             std::to_string(JAXKERNELS_ABI_VERSION));
  }
  if (library.error) throw std::runtime_error(library.error);

  nb::list targets;
  for (size_t i = 0; i < library.num_targets; ++i) {
    const jaxkernels_target& target = library.targets[i];
    if (!target.name || !target.platform || !target.dtypes || !target.signature ||
        !target.attributes || !target.handler) {
      throw std::runtime_error("target " + std::to_string(i) + " has a null field");
    }
    targets.append(nb::make_tuple(target.name, target.platform, target.dtypes, target.signature,
                                  target.attributes, nb::capsule(target.handler)));
  }
  return nb::make_tuple(library.state, targets);
}

nb::tuple CudaNeeds(const char* path, const char* target, const char* dtype, int64_t batch,
                    const std::map<char, int64_t>& sizes, const std::vector<double>& attributes,
                    bool portable) {
  jaxkernels_cuda_call call{target, dtype, batch, {}, attributes.data(), portable};
  for (const auto& [letter, size] : sizes) {
    if (letter >= 'a' && letter <= 'z') call.sizes[letter - 'a'] = size;
  }
  const auto ask = Find<decltype(jaxkernels_get_cuda_needs)>(path, "jaxkernels_get_cuda_needs");
  const jaxkernels_cuda_needs needs = ask ? ask(&call) : jaxkernels_cuda_needs{};
  return nb::make_tuple(needs.workspace_bytes, TextOrNone(needs.limit), TextOrNone(needs.error),
                        TextOrNone(needs.method));
}

nb::tuple Gpu(const char* path) {
  const auto ask = Find<decltype(jaxkernels_get_gpu)>(path, "jaxkernels_get_gpu");
  if (!ask) throw std::runtime_error(std::string(path) + " has no CUDA code");
  const jaxkernels_gpu& gpu = *ask();
  return nb::make_tuple(gpu.multiprocessors, gpu.float64_slowdown, gpu.shared_bytes,
                        TextOrNone(gpu.unsupported));
}

}  // namespace

NB_MODULE(_loader, module) {
  module.def("load", &Load, "Returns the state of the library at a path, and its targets.");
  module.def("cuda_needs", &CudaNeeds, "Returns the fields of a jaxkernels_cuda_needs.");
  module.def("gpu", &Gpu, "Returns the fields of a jaxkernels_gpu.");
}
