// A solve with triangular factors, described as a forward and a backward substitution.
#pragma once

#include "algorithms/core/config.h"

namespace jaxkernels {

// One substitution with op(A), which is lower triangular going forward and upper going backward.
struct Sweep {
  bool active = false, transpose = false, conjugate = false, unit = false;
};

// Whether LU's row exchanges are applied before the sweeps, or undone after them.
enum class Pivoting { kNone, kBefore, kAfter };

struct Sweeps {
  Sweep forward, backward;
  Pivoting pivoting = Pivoting::kNone;

  JK_INLINE constexpr bool ReadsLower() const {
    return (forward.active && !forward.transpose) || (backward.active && backward.transpose);
  }
  JK_INLINE constexpr bool ReadsUpper() const {
    return (forward.active && forward.transpose) || (backward.active && !backward.transpose);
  }
};

JK_INLINE constexpr Sweeps TriangularSweeps(bool lower, bool transpose, bool conjugate, bool unit) {
  const Sweep sweep{true, transpose, conjugate, unit};
  return lower != transpose ? Sweeps{sweep, {}} : Sweeps{{}, sweep};
}

JK_INLINE constexpr Sweeps CholeskySweeps(bool lower) {
  return {{true, !lower, !lower, false}, {true, lower, lower, false}};
}

JK_INLINE constexpr Sweeps LuSweeps(bool transpose, bool conjugate) {
  return {{true, transpose, conjugate, !transpose},
          {true, transpose, conjugate, transpose},
          transpose ? Pivoting::kAfter : Pivoting::kBefore};
}

}  // namespace jaxkernels
