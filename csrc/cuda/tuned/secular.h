// The eigenvalues of diag(d) + rho z z^T: the roots of 1 + rho sum z_i^2 / (d_i - x).
#pragma once

#include <cuda_runtime.h>

#include "algorithms/core/quick_math.h"

namespace jaxkernels::tuned {

template <class R>
struct alignas(2 * sizeof(R)) Pole {
  R value, z;
};

// Measured from the nearest pole, so that its distance to every pole is accurate. With kSquares,
// the equation is in the squares of the poles' values, and so are distances and the offset.
template <class R, bool kSquares = false>
struct alignas(2 * sizeof(R)) SecularRoot {
  R origin, offset;

  static __device__ R Gap(R a, R b) { return kSquares ? (a - b) * (a + b) : a - b; }
  __device__ R DistanceTo(R value) const { return Gap(value, origin) - offset; }
  __device__ R Value() const { return kSquares ? Sqrt(origin * origin + offset) : origin + offset; }
};

inline constexpr int kMostSecularSteps = 120;

// Finds the root above pole j, and returns whether it converged. The poles ascend, they have been
// deflated at a scale of about 1, and z^T z is at most 2. Each step solves a model with the two
// nearest poles, matched in value and slope (Li's middle way), and stays within a bracket.
template <class Poles, class R, bool kSquares>
__device__ __forceinline__ bool SolveSecular(Poles poles, int count, R rho, int j,
                                             SecularRoot<R, kSquares>& result) {
  constexpr R kTolerance = 2 * Limits<R>::kEpsilon;
  const bool outermost = j == count - 1;
  const int neighbour = outermost ? j - 1 : j + 1;
  const Pole<R> own = poles[j], other = count > 1 ? poles[neighbour] : Pole<R>{own.value - 1, 0};
  R near_weight = rho * own.z * own.z, far_weight = rho * other.z * other.z;
  R gap = result.Gap(other.value, own.value), low = 0, high = outermost ? 3 * rho : gap;
  SecularRoot<R, kSquares> root{own.value, high / 2};
  R previous = 0;
  bool converged = false, fixed_weight = false;

  JK_ROLLED
  for (int step = 0; step < kMostSecularSteps && !converged; ++step) {
    R sum = 0, magnitude = 0, slope_below = 0, slope_above = 0;  // Of the other poles.
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      const Pole<R> pole = poles[i];
      const R ratio = pole.z * QuickReciprocal(root.DistanceTo(pole.value));
      if (i != j && i != neighbour) {
        sum += ratio * pole.z;
        magnitude += Abs(ratio) * Abs(pole.z);
      }
      if (i < Min(j, neighbour)) slope_below += ratio * ratio;
      if (i > Max(j, neighbour)) slope_above += ratio * ratio;
    }
    const R rest = 1 + rho * sum;
    const R near_term = -near_weight * QuickReciprocal(root.offset);
    const R far_term = far_weight * QuickReciprocal(gap - root.offset);
    const R value = rest + near_term + far_term;
    if (step == 0 && !outermost && value < 0) {  // The root is nearer to the pole above.
      const R weight = near_weight;
      near_weight = far_weight;
      far_weight = weight;
      gap = -gap;
      root = {other.value, -root.offset};
      high = 0;
    }
    converged = Abs(value) <= kTolerance * (1 + rho * magnitude + Abs(near_term) + Abs(far_term));
    if (converged) break;
    (value < 0 ? low : high) = root.offset;

    // When progress is slow, try leaving the near pole its own weight, or go back.
    if (value * previous > 0 && 10 * Abs(value) > Abs(previous)) fixed_weight = !fixed_weight;
    previous = value;
    const bool all_far = outermost || fixed_weight;
    const R near_slope = all_far ? R{0} : rho * (gap > 0 ? slope_below : slope_above);
    const R far_slope = rho * (all_far   ? slope_below + slope_above
                               : gap > 0 ? slope_above
                                         : slope_below);

    // The model is constant - near / x + far / (gap - x).
    const R to_far = gap - root.offset;
    const R near = near_weight + near_slope * root.offset * root.offset;
    const R far = far_weight + far_slope * to_far * to_far;
    const R constant = rest + near_slope * root.offset - far_slope * to_far;
    const R linear = constant * gap + near + far, difference = constant * gap - near + far;
    const R radical = QuickRoot(difference * difference + 4 * near * far + Limits<R>::kMin);
    const R pivot = linear >= 0 ? linear + radical : linear - radical;
    const bool larger = (linear >= 0) == outermost;
    const R next =
        (larger ? pivot : 2 * near * gap) * QuickReciprocal(larger ? 2 * constant : pivot);

    converged = Min(Abs(next - root.offset), high - low) <= kTolerance * Abs(root.offset);
    if (!converged) root.offset = low < next && next < high ? next : (low + high) / 2;
  }
  result = root;
  return converged;
}

}  // namespace jaxkernels::tuned
