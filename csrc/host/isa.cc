#include "host/isa.h"

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>

#include "host/isa_names.h"
#include "registry/target.h"

namespace jaxkernels {
namespace {

constexpr std::string_view kNames[] = {"scalar", "baseline", "avx2", "avx512"};

bool ProcessorRuns(Isa isa) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (isa == Isa::kAvx2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == Isa::kAvx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  }
#endif
  return isa <= Isa::kBaseline;
}

bool IsUsable(int index) { return IsBuilt(Isa{index}) && ProcessorRuns(Isa{index}); }

Isa ChooseIsa() {
  const char* forced = std::getenv("JAXKERNELS_ISA");
  for (int i = std::ssize(kNames) - 1; i >= 0; --i) {
    if (IsUsable(i) && (!forced || !*forced || kNames[i] == forced)) return Isa{i};
  }
  throw std::runtime_error("JAXKERNELS_ISA is '" + std::string(forced) +
                           "', but the choices here are: " + UsableIsaNames());
}

}  // namespace

std::string UsableIsaNames() {
  std::string names(kNames[0]);
  for (int i = 1; i < std::ssize(kNames); ++i) {
    if (IsUsable(i)) names.append(", ").append(kNames[i]);
  }
  return names;
}

std::optional<Isa> FindUsableIsa(std::string_view name) {
  for (int i = 0; i < std::ssize(kNames); ++i) {
    if (kNames[i] == name && IsUsable(i)) return Isa{i};
  }
  return std::nullopt;
}

Isa ActiveIsa() {
  static const Isa isa = ChooseIsa();
  return isa;
}

std::string DescribeLibrary() {
  return std::string(kNames[static_cast<int>(ActiveIsa())]) + " (usable: " + UsableIsaNames() + ")";
}

}  // namespace jaxkernels
