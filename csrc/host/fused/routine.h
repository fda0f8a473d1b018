// Steps that apply one of the library's targets to the member in each lane.
#pragma once

#include <memory>
#include <vector>

#include "host/fused/layout.h"
#include "registry/lookup.h"

namespace jaxkernels::fused {

struct Argument {
  Place place;
  DType dtype;
  std::vector<int64_t> shape;    // Of one member.
  int64_t entries, entry_bytes;  // A complex number is two entries.
};

// A routine as the plan gives it, checked against its target's signature.
struct Routine {
  const DeclaredTarget* target;
  int lanes;                        // 1 if its arrays are uniform.
  std::vector<Argument> arguments;  // Operands, then results.
  Call call;                        // For one member, with no data.

  size_t num_operands() const { return target->signature.num_operands(); }

  // The call for a batch with these axes before a member's own. Throws InvalidArgument.
  Call Bind(const std::vector<int64_t>& leading_axes) const;
};

std::shared_ptr<const Step> ReadRoutine(Reader& reader, const Layout& layout);

// Works on the lanes as they are. Null if the routine has no such form.
std::shared_ptr<const Step> DirectRoutine(const Routine& routine, const Layout& layout);

// Runs the target itself, on copies in its own layout.
std::shared_ptr<const Step> AdaptedRoutine(const Routine& routine, const Layout& layout);

}  // namespace jaxkernels::fused
