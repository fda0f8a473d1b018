// A loaded PJRT plugin, and the targets registered with it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "jaxkernels/c_api.h"
#include "runner/module_format.h"
#include "runner/options.h"
#include "xla/pjrt/c/pjrt_c_api.h"

// Calls a function of the PJRT C API, with the fields of its arguments that follow as designated
// initialisers. Returns those arguments, which hold its results, or throws an Error.
#define JK_PJRT_CALL(plugin, function, ...) \
  (plugin).Call((plugin).api().function,    \
                function##_Args{.struct_size = function##_Args_STRUCT_SIZE, __VA_ARGS__})

namespace jaxkernels::runner {

// Plugins and libraries are never unloaded.
class Plugin {
 public:
  explicit Plugin(const std::string& path);

  const PJRT_Api& api() const { return *api_; }
  const std::string& path() const { return path_; }
  Platform platform() const;
  std::optional<Version> NewestStableHlo() const;

  // Registers the targets of a kernel library. Throws an Error if another one has any of them.
  // Without `use_code`, it leaves out those that run a fused module's code.
  void AddLibrary(const std::string& path, bool use_code);
  // From the name of each target for this platform to the path of its library.
  const std::map<std::string, std::string>& targets() const { return targets_; }

  template <class Args>
  Args Call(PJRT_Error* (*function)(Args*), Args args) const {
    Check(function(&args));
    return args;
  }

 private:
  void Register(const jaxkernels_library& library) const;
  void Check(PJRT_Error* error) const;

  std::string path_;
  const PJRT_Api* api_;
  std::map<std::string, std::string> targets_;
  std::set<const jaxkernels_library*> libraries_;
};

// Calls the jaxkernels_prepare_module of a kernel library that has been added. Throws an Error.
jaxkernels_program PrepareModule(const std::string& library, std::string& module, bool use_code);

}  // namespace jaxkernels::runner
