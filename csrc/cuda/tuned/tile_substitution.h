// Substitution by a team, with the factors in shared memory and the right-hand sides in registers.
// Each right-hand side lies within one warp, so the sweeps need no barrier.
#pragma once

#include <bit>

#include "algorithms/steps/sweeps.h"
#include "cuda/tuned/tiles.h"

namespace jaxkernels::tuned {

// A group of kLanes threads solves for kColumns right-hand sides at once.
template <class Tile, int kLanesValue, int kColumnsValue>
struct Panel {
  static constexpr int kLanes = kLanesValue, kColumns = kColumnsValue;
  static constexpr int kRows = CeilDiv(Tile::kOrder, kLanes);
  static constexpr int kGroups = Tile::Team::kThreads / kLanes;
  static constexpr int kWidth = kGroups * kColumns;

  // A row of the factors to read for slot r. What rows from n on hold is never used.
  static __device__ int Readable(int r, int n) {
    const int row = r * kLanes + threadIdx.x % kLanes;
    if (Tile::kSpills) return Min(row, n - 1);
    return (r + 1) * kLanes <= Tile::kOrder ? row : Min(row, Tile::kOrder - 1);
  }
};

template <class Tile>
using NarrowPanel = Panel<Tile, Tile::kLanes, 1>;

// Several columns to use each entry of the factors on, and as few lanes to pass them among as keep
// the team busy and fit in its registers.
template <class S, class Tile>
inline constexpr int kWideColumns = sizeof(S) == 16 ? 2 : 4 - (Tile::kOrder % 3 == 0);
template <class S, class Tile>
inline constexpr int kWideLanes = std::bit_ceil<unsigned>(
    std::max<int>({2, Tile::Team::kThreads * kWideColumns<S, Tile> / Tile::kOrder,
                   static_cast<int>(CeilDiv(Tile::kOrder * kWideColumns<S, Tile> * sizeof(S),
                                            tuning::MostTileBytesAThread(false)))}));
template <class S, class Tile>
using WidePanel = Panel<Tile, kWideLanes<S, Tile>, kWideColumns<S, Tile>>;

template <class S>
struct Factors {
  Matrix<S> matrix;
  const S* reciprocals;  // Of the diagonal. The GPU keeps subnormals, so they cannot vanish.
  const uint8_t* order;  // The row of A that pivoting brings to each row.
  int n;
};

// Where the entries of one right-hand side and its solution lie. Without `from` it is column
// `index` of the identity; without `to`, padding.
template <class S>
struct RightHandSide {
  const S* from;
  S* to;
  int64_t stride;
  int index;
};

template <class S>
__device__ __forceinline__ S Reciprocal(S x) {
  return Divisor<S>(x).Divide(FromParts<S>(1));
}

template <bool kForward, class Panel, class S>
__device__ __forceinline__ void RunSweep(const Sweep& sweep, const Factors<S>& factors,
                                         S (&x)[Panel::kRows][Panel::kColumns]) {
  if (!sweep.active) return;
  constexpr int kLanes = Panel::kLanes, kRows = Panel::kRows;
  const int lane = threadIdx.x % kLanes, n = factors.n;
  const Matrix<S> a = factors.matrix.TransposedIf(sweep.transpose);
  const auto op = [&](S value) { return sweep.conjugate ? Conj(value) : value; };
  JK_UNROLL
  for (int outer = 0; outer < kRows; ++outer) {
    const int slot = kForward ? outer : kRows - 1 - outer;
    const int steps = Min(n - slot * kLanes, kLanes);
#pragma unroll(kRows* Panel::kColumns <= 4 ? 4 : 1)
    for (int step = 0; step < steps; ++step) {
      const int owner = kForward ? step : steps - 1 - step, k = slot * kLanes + owner;
      S solved[Panel::kColumns];
      JK_UNROLL
      for (int c = 0; c < Panel::kColumns; ++c) {
        solved[c] = Shuffle<kLanes>(x[slot][c], owner);
        if (!sweep.unit) solved[c] = solved[c] * op(factors.reciprocals[k]);
        if (lane == owner) x[slot][c] = solved[c];
      }
      JK_UNROLL
      for (int r = kForward ? slot : 0; r < (kForward ? kRows : slot + 1); ++r) {
        if (r == slot && (kForward ? lane <= owner : lane >= owner)) continue;
        const S entry = op(a(Panel::Readable(r, n), k));
        JK_UNROLL
        for (int c = 0; c < Panel::kColumns; ++c) x[r][c] = MinusProduct(x[r][c], entry, solved[c]);
      }
    }
  }
}

// Solves for right-hand sides locate(0) to locate(count - 1). Teams that share a warp must agree on
// `count`. Returns a sum of ZeroIfFinite over what this thread read.
template <class Panel, class S, class Locate>
__device__ __forceinline__ RealOf<S> SolvePanels(const Sweeps& sweeps, const Factors<S>& factors,
                                                 int count, Locate locate) {
  const int lane = threadIdx.x % Panel::kLanes;
  const int group = threadIdx.x / Panel::kLanes % Panel::kGroups;
  RealOf<S> probe = 0;
  // A warp with nothing but padding would only compete with the others for the factors.
  const int first_of_warp = threadIdx.x / 32 * 32 / Panel::kLanes % Panel::kGroups;
  for (int first = 0; first + first_of_warp < count; first += Panel::kWidth) {
    S x[Panel::kRows][Panel::kColumns];
    const auto for_each_entry = [&](Pivoting when, auto body) {
      JK_UNROLL
      for (int c = 0; c < Panel::kColumns; ++c) {
        const int column = first + c * Panel::kGroups + group;
        const RightHandSide<S> side = column < count ? locate(column) : RightHandSide<S>{};
        JK_UNROLL
        for (int r = 0; r < Panel::kRows; ++r) {
          const int i = r * Panel::kLanes + lane;
          const bool real = side.to && i < factors.n;
          body(x[r][c], side, real, real && sweeps.pivoting == when ? factors.order[i] : i);
        }
      }
    };
    for_each_entry(Pivoting::kBefore,
                   [&](S& entry, const RightHandSide<S>& side, bool real, int i) {
                     entry = real && side.from ? side.from[i * side.stride]
                                               : FromParts<S>(i == side.index ? 1 : 0);
                   });
    JK_UNROLL
    for (auto& row : x) {
      JK_UNROLL
      for (const S& entry : row) probe += ZeroIfFinite(entry);
    }
    RunSweep<true, Panel>(sweeps.forward, factors, x);
    RunSweep<false, Panel>(sweeps.backward, factors, x);
    for_each_entry(Pivoting::kAfter, [&](S& entry, const RightHandSide<S>& side, bool real, int i) {
      if (real) side.to[i * side.stride] = entry;
    });
  }
  return probe;
}

template <class S, class Tile>
JK_HOST_DEVICE constexpr bool IsNarrow(int64_t columns) {
  return columns <= Max(2 * NarrowPanel<Tile>::kWidth, WidePanel<S, Tile>::kWidth / 6);
}

}  // namespace jaxkernels::tuned
