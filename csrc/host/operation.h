// Running an operation (algorithms/core/plan.h) on Host, from code for any instruction set.
#pragma once

#include <algorithm>
#include <cmath>

#include "host/tuning.h"
#include "registry/target.h"

namespace jaxkernels {

// Serves a target with a member in each lane. Each specialisation is defined in the objects
// compiled for its instruction set, mostly as a call of RunOperation.
template <Isa, const Spec&>
void RunInLanes(const Call& call);

// Tall and wide matrices count by their area, which is what must fit in cache.
inline int OrderOfArea(double rows, double columns) {
  return static_cast<int>(std::sqrt(rows * columns));
}

// Returns false, having done nothing, where LAPACK is faster for matrices of this order.
template <const Spec& kSpec>
bool TryInLanes(const Call& call, const Crossovers& crossovers, int order) {
  const std::optional<Isa> lanes = ChooseLanes(crossovers, call.dtype, call.batch, order);
  if (lanes) WithIsa(*lanes, [&]<Isa kIsa>() { RunInLanes<kIsa, kSpec>(call); });
  return lanes.has_value();
}

// The handler of an operation that has no other form.
template <const Spec& kSpec>
void RunAlwaysInLanes(const Call& call) {
  int order = 0;
  for (int i = 0; i < call.num_operands; ++i) {
    const Extent& extent = call.operand_extents[i];
    order = std::max(order, OrderOfArea(extent.rows, extent.columns));
  }
  if (!TryInLanes<kSpec>(call, kOtherCrossovers, order)) RunInLanes<Isa::kScalar, kSpec>(call);
}

}  // namespace jaxkernels
