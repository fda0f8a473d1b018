// The instruction sets by the names that JAXKERNELS_ISA gives them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "host/isa.h"

namespace jaxkernels {

// One is usable if it is built and the processor runs it.
std::optional<Isa> FindUsableIsa(std::string_view name);
std::string UsableIsaNames();

}  // namespace jaxkernels
