// LU with partial pivoting on a tile in registers. Rows never move: each thread tracks the position
// that LAPACK's exchanges would have given its rows, and they are put there when written out.
#pragma once

#include "algorithms/core/status.h"
#include "cuda/tuned/tiles.h"

namespace jaxkernels::tuned {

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

// Divides by a reciprocal and one correction, which is exact wherever the quotient can be.
template <class S>
struct PivotDivisor {
  S value, inverse;

  __device__ explicit PivotDivisor(S pivot)
      : value(Abs(pivot) < Infinity<S>() ? pivot : 0), inverse(1 / pivot) {}
  __device__ S Divide(S x) const {
    const S rough = x * inverse;
    return std::fma(std::fma(-value, rough, x), inverse, rough);
  }
};
template <class R>
struct PivotDivisor<Complex<R>> : Divisor<Complex<R>> {
  __device__ explicit PivotDivisor(Complex<R> pivot) : Divisor<Complex<R>>(pivot) {}
};

// What the threads of a team tell each other.
template <class S, class Tile>
struct alignas(16) LuExchange {
  static constexpr int kVector = 16 / sizeof(S);
  static constexpr int kPassed = Tile::kGroups == 1 ? 1 : Tile::kRows * Tile::kLanes;
  S pivot_row[Tile::kGroups][CeilDiv(Tile::kColumns, kVector) * kVector];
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

  // Returns a sum of ZeroIfFinite over the input.
  __device__ __forceinline__ RealOf<S> Load(Matrix<S> slot, int m, int n) {
    RealOf<S> probe = 0;
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      position[r] = Tile::Row(r) < m ? Tile::Row(r) : -1;
      const S* row = &slot(Max(position[r], 0), 0);
      JK_UNROLL
      for (int c = 0; c < Tile::kColumns; ++c) {
        a[r][c] = Select(Tile::Column(c) < n, S(row[Tile::Column(c)]), S{});
        probe += ZeroIfFinite(a[r][c]);
      }
    }
    return m > 0 ? probe : 0;
  }

  // Writes L and U with their rows in place, and notes where each came from.
  __device__ __forceinline__ void Store(Matrix<S> slot, LuExchange<S, Tile>& exchange) const {
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (position[r] < 0) continue;
      if (Tile::Group() == 0) exchange.order[position[r]] = Tile::Row(r);
      JK_UNROLL
      for (int c = 0; c < Tile::kColumns; ++c) slot(position[r], Tile::Column(c)) = a[r][c];
    }
  }

  // Sizes are compared as integers, which orders NaN too, so all lanes agree whatever the data.
  // A subnormal pivot counts as zero, as on Host.
  __device__ __forceinline__ PivotChoice ChoosePivot(int k, int c, S& pivot) const {
    using Bits = LaneBits<RealOf<S>>;
    constexpr int kHighShift = 8 * sizeof(Bits) - 32;
    Bits size = 0;
    PivotChoice best{0};
    pivot = S{};
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const S entry = a[r][c];
      const Bits candidate = BitCast<Bits>(Abs1(entry));
      const PivotChoice choice = PivotChoice::Of(position[r], Tile::Row(r));
      const bool better =
          (position[r] >= k) &
          (r == 0 || (candidate > size) | ((candidate == size) & (choice.code > best.code)));
      size = better ? candidate : size;
      best.code = better ? choice.code : best.code;
      pivot = Select(better, entry, pivot);
    }
    const unsigned high = GroupMax<kLanes>(size >> kHighShift);
    bool leading = size >> kHighShift == high;
    if constexpr (kHighShift > 0) {
      const auto low = static_cast<unsigned>(size);
      leading &= GroupMax<kLanes>(leading ? low : 0) == low;
    }
    best.code = GroupMax<kLanes>(leading ? best.code : 0);
    pivot = Shuffle<kLanes>(pivot, best.Row() % kLanes);
    return best.MarkedZero(high < BitCast<Bits>(RealOf<S>{Limits<RealOf<S>>::kMin}) >> kHighShift);
  }

  // Returns the first zero pivot, and leaves the pivots and U's diagonal in `exchange`.
  __device__ __forceinline__ int Factor(int steps, LuExchange<S, Tile>& exchange) {
    int status = 0;
    JK_UNROLL
    for (int c = 0; c < Tile::kColumns; ++c) {
      JK_ROLLED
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
    S multiplier[kRows];  // Zero for finished rows, which spares the update a test.
    if (Tile::Group() == group) {
      S pivot;
      choice = ChoosePivot(k, c, pivot);
      const PivotDivisor<S> divisor(Select(choice.IsZero(), FromParts<S>(1), pivot));
      JK_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const bool below = (position[r] >= k) & (Tile::Row(r) != choice.Row());
        const S quotient = divisor.Divide(a[r][c]);
        a[r][c] = Select(below, quotient, a[r][c]);
        multiplier[r] = Select(below, quotient, S{});
        if constexpr (!kOneGroup) exchange.multipliers[k % 2][Tile::Row(r)] = multiplier[r];
      }
      if (Tile::Lane() == 0) {
        exchange.pivots[k] = choice.Position();
        exchange.diagonal[k] = pivot;
        if (!kOneGroup) exchange.choices[k % 2] = choice;
      }
    }
    typename Tile::Team{}.Sync();
    if (!kOneGroup) choice = exchange.choices[k % 2];

    // Each warp passes its part of the pivot row around, sixteen bytes at a time.
    constexpr int kVector = LuExchange<S, Tile>::kVector;
    S* const above = exchange.pivot_row[Tile::Group()];
    JK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if constexpr (!kOneGroup) multiplier[r] = exchange.multipliers[k % 2][Tile::Row(r)];
      const bool chosen = Tile::Row(r) == choice.Row();
      position[r] = chosen ? k : position[r] == k ? choice.Position() : position[r];
      if (!chosen) continue;
      JK_UNROLL
      for (int later = (c + kOneGroup) / kVector * kVector; later < Tile::kColumns; ++later)
        above[later] = a[r][later];
    }
    __syncwarp();
    JK_UNROLL
    for (int later = c; later < Tile::kColumns; ++later) {
      if (later == c && Tile::Group() <= group) continue;
      JK_UNROLL
      for (int r = 0; r < kRows; ++r)
        a[r][later] = MinusProduct(a[r][later], multiplier[r], above[later]);
    }
    return choice;
  }
};

}  // namespace jaxkernels::tuned
