// What the QR iterations on a tridiagonal and a bidiagonal matrix share. Both have a diagonal d
// and an off-diagonal e. Each lane works on its own last unreduced block, at its own pace; a sweep
// spans the blocks of all lanes and changes nothing outside a lane's own.
#pragma once

#include "algorithms/steps/rotation_log.h"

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

// Calls sweep(block), which adds up to two sweeps to each log, until e is zero. Returns the lanes
// where it never became so. One thread does the sweeps, and the team applies them.
template <class Team, class V, class Sweep, class... Logs>
JK_INLINE Mask<V> IterateToDiagonal(const Team& team, V* d, V* e, int n, Sweep&& sweep,
                                    Logs&... logs) {
  constexpr auto kEpsilon = Limits<LaneScalar<V>>::kEpsilon;
  constexpr int kPatientSweepsEach = 4, kMostSweepsEach = 30;
  const V norm = Largest(
      team, 0, n, [&](int i) JK_LAMBDA { return Max(Abs(d[i]), i + 1 < n ? Abs(e[i]) : V{}); });
  V unfinished{};
  int count = 0, end = n - 1;
  // Returns false once there is nothing more to do.
  const auto fill_logs = [&]() JK_LAMBDA {
    for (; ((logs.Room() >= 2) && ...); ++count) {
      // The low floor keeps the small values of a graded matrix accurate. The high one is still
      // backward stable, and lies above the rounding errors that can sustain a cycle.
      const V floor = norm * (kEpsilon * (count < kPatientSweepsEach * n ? kEpsilon : 8));
      ActiveBlock<V> block = Deflate(d, e, end, floor);
      unfinished = block.high;
      if (block.last == 0 || count == kMostSweepsEach * n) return false;
      sweep(block);
      end = block.last;
    }
    return true;
  };
  for (int more = true; more;) {
    more = team.Reduce(int{team.Rank() == 0 && fill_logs()}, Larger{});
    (logs.Flush(team), ...);
  }
  return team.Reduce(unfinished, Larger{}) > V{};
}

}  // namespace jaxkernels::inline JK_ISA
