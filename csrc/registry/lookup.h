// Finding a target of this library, so that another can call it.
#pragma once

#include <string_view>

#include "registry/signature.h"

namespace jaxkernels {

struct DeclaredTarget {
  Spec spec;
  Signature signature;
  void (*run)(const Call&);
};

// Null if there is none of that name, or if no signature describes it.
const DeclaredTarget* FindTarget(std::string_view name);

}  // namespace jaxkernels
