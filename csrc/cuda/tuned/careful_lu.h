// A second LU, in the team's slot, for the rare member with a pivot that may be a rounding error
// left by TileLu's fused multiply-adds.
#pragma once

#include "algorithms/steps/lu.h"
#include "cuda/tuned/tile_lu.h"

namespace jaxkernels::tuned {

// Whether one of this thread's rows has such a pivot. The slot must still hold the input.
template <class S, class Tile>
__device__ __forceinline__ bool HasDoubtfulPivot(const TileLu<S, Tile>& tile, Matrix<S> input,
                                                 int steps, const LuExchange<S, Tile>& exchange) {
  using R = RealOf<S>;
  bool doubtful = false;
  JK_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    const int k = tile.position[r];
    if (Tile::Group() != 0 || k <= 0 || k >= steps) continue;
    // What cancelled was as large as the entry itself or, if that is zero, others in its row.
    R size = 0;
    JK_ROLLED
    for (int j = k; j >= 0 && size == 0; --j) size = AbsMax(input(Tile::Row(r), j));
    doubtful |= AbsMax(exchange.diagonal[k]) < size * (kDoubtfulPivot * Limits<R>::kEpsilon);
  }
  return doubtful;
}

// Leaves what TileLu's Factor and Store do, and returns the first zero pivot. The other teams of
// the warp need not call it.
template <class S, class Tile>
__device__ __forceinline__ int FactorCarefully(Matrix<S> a, int m, int n,
                                               LuExchange<S, Tile>& exchange) {
  using R = RealOf<S>;
  const ThreadTeam<typename Tile::Division, Pace::kOwn> team{};
  const int steps = Min(m, n);
  R* const pivots = reinterpret_cast<R*>(exchange.diagonal);
  CarefulLu(team, a, m, n, pivots);
  ForEach(team, 0, steps, [&](int k) { exchange.pivots[k] = static_cast<uint8_t>(pivots[k]); });
  Share(team, 0, m, [&](int i) { exchange.order[i] = PermutedRow(exchange.pivots, steps, m, i); });
  // As in TileLu, a subnormal pivot counts as zero.
  const int from_end = LastWhere<R>(team, 1, steps + 1, [&](int distance) {
    const int k = steps - distance;
    exchange.diagonal[k] = a(k, k);
    return Abs1(a(k, k)) < Limits<R>::kMin;
  });
  return from_end == 0 ? 0 : steps - from_end + 1;
}

}  // namespace jaxkernels::tuned
