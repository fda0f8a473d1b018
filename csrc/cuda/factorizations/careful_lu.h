// A second LU, in the team's slot, for the rare member with a pivot that may be a rounding error
// left by TileLu's fused multiply-adds.
#pragma once

#include "algorithms/elimination.h"
#include "algorithms/pivoting.h"
#include "cuda/factorizations/team_lu.h"

namespace jaxkernels {

// Whether one of this thread's rows has such a pivot. The slot must still hold the input.
template <class S, class Tile>
__device__ __forceinline__ bool HasDoubtfulPivot(const TileLu<S, Tile>& tile, SmallMatrix<S> input,
                                                 int steps, const LuExchange<S, Tile>& exchange) {
  using R = RealOf<S>;
  bool doubtful = false;
  JK_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    const int k = tile.position[r];
    if (Tile::Group() != 0 || k <= 0 || k >= steps) continue;
    // What cancelled was as large as the entry itself or, if that is zero, others in its row.
    R size = 0;
#pragma unroll 1
    for (int j = k; j >= 0 && size == 0; --j) size = AbsMax(input(Tile::Row(r), j));
    doubtful |= AbsMax(exchange.diagonal[k]) < size * (kDoubtfulPivot * Limits<R>::kEpsilon);
  }
  return doubtful;
}

// Leaves what TileLu's Factor and Store do, and returns the first zero pivot. Teams that share a
// warp call it together, and only those for which it is `wanted` change anything.
template <class S, class Tile>
__device__ __forceinline__ int CarefulTeamLu(SmallMatrix<S> a, int m, int n, bool wanted,
                                             LuExchange<S, Tile>& exchange) {
  using Team = typename Tile::Team;
  using R = RealOf<S>;
  const int steps = Min(m, n), rank = Team::Rank();
  if (!wanted) m = n = 0;
  int status = 0;
#pragma unroll 1
  for (int i = rank; i < m; i += Team::kThreads) exchange.order[i] = i;
#pragma unroll 1
  for (int k = 0; k < steps; ++k) {
#pragma unroll 1
    for (int i = k + rank; i < m; i += Team::kThreads) a(i, k) = Eliminated(a, i, k, k, n);
    Team::Sync();
    int row = k;
    R largest = 0;
#pragma unroll 1
    for (int i = k; i < m; ++i) {
      if (const R size = Abs1(a(i, k)); size > largest) {
        row = i;
        largest = size;
      }
    }
    const S pivot = wanted ? a(row, k) : S{};
    const bool zero = Abs1(pivot) < Limits<R>::kMin;
    if (status == 0 && zero) status = k + 1;
    Team::Sync();
#pragma unroll 1
    for (int j = rank; j < n; j += Team::kThreads) Exchange(a(k, j), a(row, j));
    if (wanted && rank == 0) {
      Exchange(exchange.order[k], exchange.order[row]);
      exchange.pivots[k] = row;
      exchange.diagonal[k] = pivot;
    }
    Team::Sync();
    const S divisor = Select(zero, FromParts<S>(1), pivot);
#pragma unroll 1
    for (int i = k + 1 + rank; i < m; i += Team::kThreads) a(i, k) = Multiplier(a(i, k), divisor);
#pragma unroll 1
    for (int j = k + 1 + rank; j < n; j += Team::kThreads) a(k, j) = Eliminated(a, k, j, k, n);
    Team::Sync();
  }
  return status;
}

}  // namespace jaxkernels
