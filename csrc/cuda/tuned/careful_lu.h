// A second LU, in the team's slot, for the rare member with a pivot that may be a rounding error
// left by TileLu's fused multiply-adds.
#pragma once

#include "algorithms/steps/lu.h"
#include "cuda/tuned/tile_lu.h"

namespace jaxkernels::tuned {

// Whether one of this thread's rows has such a pivot.
template <class S, class Tile>
__device__ __forceinline__ bool HasDoubtfulPivot(const TileLu<S, Tile>& tile, Matrix<const S> input,
                                                 int steps, const LuExchange<S, Tile>& exchange) {
  using R = RealOf<S>;
  if (Tile::Group() != 0) return false;
  // What cancelled was as large as the entry itself or, if that is zero, others in its row.
  R sizes[Tile::kRows] = {};
  tile.ForEachRow([&](int r, int row, int k) {
    if (k < steps) sizes[r] = AbsMax(S(input(row, k)));
  });
  bool doubtful = false;
  tile.ForEachRow([&](int r, int row, int k) {
    if (k == 0 || k >= steps) return;
    JK_ROLLED
    for (int j = k - 1; j >= 0 && sizes[r] == 0; --j) sizes[r] = AbsMax(S(input(row, j)));
    doubtful |= AbsMax(exchange.diagonal[k]) < sizes[r] * (kDoubtfulPivot * Limits<R>::kEpsilon);
  });
  return doubtful;
}

// Leaves what TileLu's Factor and Store do. The other teams of the warp need not call it.
template <class S, class Tile>
__device__ __forceinline__ void FactorCarefully(Matrix<const S> input, Matrix<S> a, int m, int n,
                                                LuExchange<S, Tile>& exchange) {
  using R = RealOf<S>;
  const ThreadTeam<typename Tile::Division, Pace::kOwn> team{};
  const int steps = Min(m, n);
  team.Sync();
  ForEach(team, 0, m * n, [&](int i) { a(i / n, i % n) = input.data[i]; });
  R* const pivots = reinterpret_cast<R*>(exchange.diagonal);
  CarefulLu(team, a, m, n, pivots);
  ForEach(team, 0, steps, [&](int k) { exchange.pivots[k] = static_cast<uint8_t>(pivots[k]); });
  Share(team, 0, m, [&](int i) { exchange.order[i] = PermutedRow(exchange.pivots, steps, m, i); });
  Share(team, 0, steps, [&](int k) { exchange.diagonal[k] = a(k, k); });
}

}  // namespace jaxkernels::tuned
