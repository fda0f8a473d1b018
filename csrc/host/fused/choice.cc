// Choosing which of a saved module's programs this processor runs.
#include "host/fused/layout.h"
#include "host/isa_names.h"
#include "registry/fused_module.h"
#include "registry/target.h"

namespace jaxkernels::fused {
namespace {

// The names are like x86_64-avx2.
bool ProcessorRuns(std::string_view name) {
  const size_t dash = name.find('-');
  if (dash == name.npos || name.substr(0, dash) != kArchitecture) return false;
  const std::optional<Isa> isa = FindUsableIsa(name.substr(dash + 1));
  return isa && *isa <= ActiveIsa();
}

// For a module that went to PJRT without being prepared.
void ChooseWhileRunning(const Call& call) {
  const size_t bytes = call.Size('n') * sizeof(int32_t);
  for (int64_t i = 0; i < call.batch; ++i) {
    const ModuleHeader header({call.operands[0].As<const char>() + i * bytes, bytes});
    call.results[0].As<int32_t>()[i] = header.Choose(ProcessorRuns).index;
  }
}

constexpr Spec kSpec{
    .name = "jaxkernels_fused_choice", .signature = "header:(n) -> choice:()", .dtypes = "int32"};
const Registration kRegistration(kSpec, ChooseWhileRunning);

}  // namespace
}  // namespace jaxkernels::fused

jaxkernels_program jaxkernels_prepare_module(void* module, size_t size, int use_code, char* error,
                                             size_t error_size) {
  using namespace jaxkernels::fused;
  return PrepareOrReport(module, size, use_code ? ProcessorRuns : nullptr, error, error_size);
}
