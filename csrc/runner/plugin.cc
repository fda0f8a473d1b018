#include "runner/plugin.h"

#include <dlfcn.h>

#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "jaxkernels/pjrt.h"
#include "runner/error.h"
#include "runner/foreign_code.h"
#include "runner/locations.h"

namespace jaxkernels::runner {
namespace {

constexpr size_t kMessageBytes = 8192;

}  // namespace

Plugin::Plugin(const std::string& path) : path_(path) {
  const ForeignCode guard("loading " + path, kMayBeDamaged);
  setenv("TF_CPP_MIN_LOG_LEVEL", "2", /*overwrite=*/0);  // XLA's own log: errors only.
  void* handle = dlopen(Absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) Fail("cannot load the plugin: ", dlerror());
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(handle, "GetPjrtApi"));
  if (!get_api) Fail(path, " is not a PJRT plugin: it lacks GetPjrtApi");
  api_ = get_api();
  // Registering nothing checks the version, before any call that an old plugin may lack.
  Register({.abi_version = JAXKERNELS_ABI_VERSION});
  InContext(path, [&] { JK_PJRT_CALL(*this, PJRT_Plugin_Initialize); });
}

// PJRT names the platform only once there is a client, whose options depend on it.
Platform Plugin::platform() const {
  for (const PJRT_Extension_Base* base = api_->extension_start; base; base = base->next) {
    if (base->type == PJRT_Extension_Type_Gpu_Custom_Call) return Platform::kCuda;
  }
  return Platform::kCpu;
}

std::optional<Version> Plugin::NewestStableHlo() const {
  const auto found = JK_PJRT_CALL(*this, PJRT_Plugin_Attributes);
  for (const PJRT_NamedValue& value : std::span(found.attributes, found.num_attributes)) {
    if (std::string_view(value.name, value.name_size) == "stablehlo_current_version" &&
        value.type == PJRT_NamedValue_kInt64List && value.value_size >= 2) {
      return Version{value.int64_array_value[0], value.int64_array_value[1]};
    }
  }
  return std::nullopt;
}

void Plugin::AddLibrary(const std::string& path, bool use_code) {
  const ForeignCode guard("loading " + path, kMayBeDamaged);
  char error[kMessageBytes];
  const jaxkernels_library* library =
      jaxkernels_open_library(Absolute(path).c_str(), error, sizeof error);
  if (!library) Fail(error);
  if (!libraries_.insert(library).second) return;

  const std::string_view wanted = platform() == Platform::kCpu ? "Host" : "CUDA";
  std::vector<jaxkernels_target> targets(library->targets, library->targets + library->num_targets);
  std::erase_if(targets, [&](const jaxkernels_target& target) {
    const std::string_view name = target.name;
    return !use_code && (name == "jaxkernels_fused" || name == "jaxkernels_fused_cuda");
  });
  for (const jaxkernels_target& target : targets) {
    if (target.platform != wanted) continue;
    if (const auto [first, added] = targets_.emplace(target.name, path); !added) {
      Fail("duplicate target ", target.name, ": both ", first->second, " and ", path, " define it");
    }
  }
  InContext(path, [&] {
    Register({library->abi_version, targets.size(), targets.data(), library->state});
  });
}

jaxkernels_program PrepareModule(const std::string& library, std::string& module, bool use_code) {
  void* const handle = dlopen(Absolute(library).c_str(), RTLD_NOW | RTLD_NOLOAD);
  void* const symbol = handle ? dlsym(handle, "jaxkernels_prepare_module") : nullptr;
  if (!symbol) Fail(library, " is older than this runner");
  char error[kMessageBytes];
  const jaxkernels_program program = reinterpret_cast<decltype(&jaxkernels_prepare_module)>(symbol)(
      module.data(), module.size(), use_code, error, sizeof error);
  if (program == JAXKERNELS_REFUSED) Fail(error);
  return program;
}

void Plugin::Register(const jaxkernels_library& library) const {
  char error[kMessageBytes];
  if (jaxkernels_register(api_, &library, error, sizeof error) != 0) Fail(path_, ": ", error);
}

void Plugin::Check(PJRT_Error* error) const {
  if (!error) return;
  PJRT_Error_Message_Args text{.struct_size = PJRT_Error_Message_Args_STRUCT_SIZE, .error = error};
  api_->PJRT_Error_Message(&text);
  const std::string message(text.message, text.message_size);
  PJRT_Error_Destroy_Args destroy{.struct_size = PJRT_Error_Destroy_Args_STRUCT_SIZE,
                                  .error = error};
  api_->PJRT_Error_Destroy(&destroy);
  throw Error(message);
}

}  // namespace jaxkernels::runner
