// Finding a target of this library, so that another can call it.
#pragma once

#include <string_view>

#include "registry/signature.h"

namespace jaxkernels {

struct DeclaredTarget {
  Spec spec;
  Signature signature;
  void (*run)(const Call&);
  Platform platform;
};

// Null if there is none of that name, or if no signature describes it.
const DeclaredTarget* FindTarget(std::string_view name, Platform platform = JK_THIS_PLATFORM);

}  // namespace jaxkernels
