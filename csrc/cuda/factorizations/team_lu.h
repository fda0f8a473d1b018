// LU with partial pivoting on a tile in registers. Rows never move: each thread tracks the position
// that LAPACK's exchanges would have given its rows, and they are put there when written out.
#pragma once

#include "algorithms/status.h"
#include "cuda/factorizations/tiles.h"

namespace jaxkernels {

// A step's choice. The order of the fields makes the largest code the earliest position.
struct PivotChoice {
  unsigned code;

  static __device__ PivotChoice Of(int position, int row) {
    return {0xffffu - (position << 8 | row)};
  }
  __device__ PivotChoice MarkedZero(bool zero) const { return {code | zero << 16}; }
  __device__ int Position() const { return ~code >> 8 & 0xff; }
  __device__ int Row() const { return ~code & 0xff; }
  __device__ bool IsZero() const { return code >> 16; }
};

// What the threads of a team tell each other.
template <class S, class Tile>
struct LuExchange {
  static constexpr int kPassed = Tile::kGroups == 1 ? 1 : Tile::kRows * Tile::kLanes;
  S multipliers[2][kPassed];  // In turns, which makes one barrier a step enough.
  PivotChoice choices[2];
  S diagonal[Tile::kOrder];
  uint8_t pivots[Tile::kOrder], order[Tile::kOrder];
};

template <class S, class Tile>
struct TileLu {
  static constexpr int kRows = Tile::kRows, kLanes = Tile::kLanes;
  S a[kRows][Tile::kColumns];
  int position[kRows];  // Negative for padding.

  // The entry in column slot `c` of the matrix row `row`, from whichever thread holds it.
  __device__ __forceinline__ S Fetch(int row, int c) const {
    S entry = a[0][c];
    JK_UNROLL
    for (int r = 1; r < kRows; ++r) entry = row / kLanes == r ? a[r][c] : entry;
    return Shuffle<kLanes>(entry, row % kLanes);
  }

  // Sizes are compared as integers, which orders NaN too, so all lanes agree whatever the data.
  __device__ __forceinline__ PivotChoice ChoosePivot(int k, int c) const {
    using Bits = LaneBits<RealOf<S>>;
    Bits size = 0;
    PivotChoice best{0};
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Bits candidate = BitCast<Bits>(Abs1(a[r][c]));
      const PivotChoice choice = PivotChoice::Of(position[r], Tile::Row(r));
      if (position[r] >= k &&
          (candidate > size || (candidate == size && choice.code > best.code))) {
        size = candidate;
        best = choice;
      }
    }
    bool leading = true, zero = true;
    JK_UNROLL
    for (int shift = 8 * sizeof(Bits) - 32; shift >= 0; shift -= 32) {
      const unsigned word = static_cast<unsigned>(size >> shift);
      const unsigned largest = GroupMax<kLanes>(leading ? word : 0);
      leading = leading && word == largest;
      zero = zero && largest == 0;
    }
    return PivotChoice{GroupMax<kLanes>(leading ? best.code : 0)}.MarkedZero(zero);
  }

  // Returns the first zero pivot, and leaves the pivots and U's diagonal in `exchange`.
  __device__ __forceinline__ int Factor(int steps, LuExchange<S, Tile>& exchange) {
    int status = 0;
    JK_UNROLL
    for (int c = 0; c < Tile::kColumns; ++c) {
#pragma unroll 1
      for (int group = 0; group < Tile::kGroups; ++group) {
        const int k = c * Tile::kGroups + group;
        if (k >= steps) return status;
        const PivotChoice choice = Eliminate(k, c, group, exchange);
        if (status == 0 && choice.IsZero()) status = k + 1;
      }
    }
    return status;
  }

  __device__ __forceinline__ PivotChoice Eliminate(int k, int c, int group,
                                                   LuExchange<S, Tile>& exchange) {
    constexpr bool kOneGroup = Tile::kGroups == 1;
    PivotChoice choice{0};
    if (Tile::Group() == group) {
      choice = ChoosePivot(k, c);
      const S pivot = Fetch(choice.Row(), c);
      const Divisor<S> divisor(choice.IsZero() ? FromParts<S>(1) : pivot);
      JK_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (position[r] >= k && Tile::Row(r) != choice.Row()) a[r][c] = divisor.Divide(a[r][c]);
        if constexpr (!kOneGroup) exchange.multipliers[k % 2][Tile::Row(r)] = a[r][c];
      }
      if (Tile::Lane() == 0) {
        exchange.pivots[k] = choice.Position();
        exchange.diagonal[k] = pivot;
        if (!kOneGroup) exchange.choices[k % 2] = choice;
      }
    }
    if (!kOneGroup) {
      __syncthreads();
      choice = exchange.choices[k % 2];
    }

    S multiplier[kRows];
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      multiplier[r] = kOneGroup ? a[r][c] : exchange.multipliers[k % 2][Tile::Row(r)];
      position[r] = Tile::Row(r) == choice.Row() ? k
                    : position[r] == k           ? choice.Position()
                                                 : position[r];
    }
    JK_UNROLL
    for (int later = c; later < Tile::kColumns; ++later) {
      if (later == c && Tile::Group() <= group) continue;
      const S above = Fetch(choice.Row(), later);
      JK_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (position[r] > k) a[r][later] = MinusProduct(a[r][later], multiplier[r], above);
      }
    }
    return choice;
  }
};

}  // namespace jaxkernels
