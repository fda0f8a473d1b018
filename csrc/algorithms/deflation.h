// What the QR iterations on a tridiagonal and a bidiagonal matrix share. Both have a diagonal d
// and an off-diagonal e. Each lane works on its own last unreduced block, at its own pace; a sweep
// spans the blocks of all lanes and changes nothing outside a lane's own.
#pragma once

#include "algorithms/matrix.h"

namespace jaxkernels::inline JK_ISA {

template <class V>
struct ActiveBlock {
  V low, high;      // Its first and last index. `high` is 0 where the lane has converged.
  int first, last;  // The least `low` and the greatest `high`.
  V top_d, top_e;
  V bottom_d0, bottom_e, bottom_d1;  // Its trailing 2 by 2.
  Mask<V> has_tiny_d;                // Whether some d is negligible beside an adjacent e.
  V floor;                           // Any entry up to this size is negligible.
};

// Zeroes the negligible entries of e before index `end`, beyond which all are zero already.
template <class V>
JK_INLINE ActiveBlock<V> Deflate(const V* d, V* e, int end, V floor) {
  constexpr auto kTolerance = Limits<LaneScalar<V>>::kEpsilon;
  const V one = Splat<V>(1);
  ActiveBlock<V> block{};
  block.low = Splat<V>(end);
  block.floor = floor;
  Mask<V> was_coupled = V{} != V{};
  V index{};
  for (int i = 0; i < end; ++i, index += one) {
    const V d0 = d[i], d1 = d[i + 1], size = Abs(e[i]);
    const Mask<V> coupled = !(size <= Max((Abs(d0) + Abs(d1)) * kTolerance, floor));
    const Mask<V> starts = coupled & !was_coupled;
    const Mask<V> tiny = Min(Abs(d0), Abs(d1)) <= Max(size * kTolerance, floor);
    e[i] = Select(coupled, e[i], V{});
    block.low = Select(starts, index, block.low);
    block.top_d = Select(starts, d0, block.top_d);
    block.top_e = Select(starts, e[i], block.top_e);
    block.high = Select(coupled, index + one, block.high);
    block.bottom_d0 = Select(coupled, d0, block.bottom_d0);
    block.bottom_e = Select(coupled, e[i], block.bottom_e);
    block.bottom_d1 = Select(coupled, d1, block.bottom_d1);
    block.has_tiny_d = (block.has_tiny_d & !starts) | (coupled & tiny);
    was_coupled = coupled;
  }
  V low = block.low, high = block.high;
  auto first = LaneAt(low, 0), last = LaneAt(high, 0);
  For(1, Fixed<kWidthOf<V>>{}, [&](int lane) JK_LAMBDA {
    first = Min(first, LaneAt(low, lane));
    last = Max(last, LaneAt(high, lane));
  });
  block.first = static_cast<int>(first);
  block.last = static_cast<int>(last);
  return block;
}

// Calls sweep(block) until e is zero, and returns the lanes where it never became so.
template <class V, class Sweep>
JK_INLINE Mask<V> IterateToDiagonal(V* d, V* e, int n, Sweep&& sweep) {
  constexpr auto kEpsilon = Limits<LaneScalar<V>>::kEpsilon;
  constexpr int kPatientSweepsEach = 4, kMostSweepsEach = 30;
  V norm = Abs(d[n - 1]);
  for (int i = 0; i + 1 < n; ++i) norm = Max(norm, Max(Abs(d[i]), Abs(e[i])));
  for (int count = 0, end = n - 1;; ++count) {
    // The low floor keeps the small values of a graded matrix accurate. The high one is still
    // backward stable, and lies above the rounding errors that can sustain a cycle.
    const V floor = norm * (kEpsilon * (count < kPatientSweepsEach * n ? kEpsilon : 8));
    ActiveBlock<V> block = Deflate(d, e, end, floor);
    if (block.last == 0 || count == kMostSweepsEach * n) return block.high > V{};
    sweep(block);
    end = block.last;
  }
}

}  // namespace jaxkernels::inline JK_ISA
