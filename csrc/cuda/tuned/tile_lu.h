// LU with partial pivoting on a tile in registers. Rows never move: each thread tracks the position
// that LAPACK's exchanges would have given its rows, and they are put there at the end.
#pragma once

#include "algorithms/core/status.h"
#include "cuda/tuned/tiles.h"

namespace jaxkernels::tuned {

// A row's number and position. Of those that wait to give a pivot, the earliest has the largest
// code, whose last bit is free to carry a sign. The others' codes are negative.
struct RowKey {
  static constexpr int kPositions = 128, kPadding = INT_MIN;
  int code;

  static __device__ RowKey At(int position, int row) {
    return {(kPositions - position) << 8 | row << 1};
  }
  __device__ bool Waits() const { return code > 0; }
  __device__ int Row() const { return code >> 1 & 0x7f; }
  // Where it waits, or last waited.
  __device__ int Place() const { return kPositions - (code >> 8 & 0xff); }
  __device__ int Position() const { return Waits() ? Place() : code & 0xff; }

  // The row at position k changes places with the `pivot`, which is then finished.
  __device__ void Exchange(int k, RowKey pivot) {
    const int place = pivot.code & 0xff00;
    const int moved = code >= At(k, 0).code ? place | (code & 0xff) : code;
    code = code == pivot.code ? INT_MIN | place | k : moved;
  }
};

// A subnormal pivot counts as zero, as on Host.
template <class S>
__device__ __forceinline__ bool IsZeroPivot(S pivot) {
  return Abs1(pivot) < Limits<RealOf<S>>::kMin;
}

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
  static_assert(Tile::kColumns % kVector == 0);
  static constexpr int kPassed = Tile::kGroups == 1 ? 1 : Tile::kRows * Tile::kLanes;
  S pivot_row[Tile::kGroups][Tile::kColumns];
  S multipliers[2][kPassed];  // In turns, which makes one barrier a step enough.
  RowKey choices[2];
  S diagonal[Tile::kOrder];
  uint8_t pivots[Tile::kOrder], order[Tile::kOrder];
};

template <class S, class Tile>
class TileLu {
  using R = RealOf<S>;
  static constexpr Fixed<Tile::kRows> kRows{};
  static constexpr Fixed<Tile::kColumns> kColumns{};
  static constexpr int kLanes = Tile::kLanes, kGroups = Tile::kGroups;

 public:
  // The steps of a heavy tile would overflow the instruction cache, so they are not unrolled. Each
  // sends its column to the slot, and moves the others down in their registers.
  static constexpr bool kRolls = Tile::kHeavy;

  __device__ TileLu(Matrix<S> slot, LuExchange<S, Tile>& exchange)
      : slot_(slot), exchange_(exchange) {}

  // Returns a sum of ZeroIfFinite over the input.
  __device__ __forceinline__ R Load(int m, int n) {
    R probe = 0;
    For(0, kRows, [&](int r) {
      const int row = Tile::Row(r);
      keys_[r] = row < m ? RowKey::At(row, row) : RowKey{RowKey::kPadding};
      const S* const entries = &slot_(row < m ? row : 0, 0);
      For(0, kColumns, [&](int c) {
        a_[r][c] = Select(Tile::Column(c) < n, S(entries[Tile::Column(c)]), S{});
        probe += ZeroIfFinite(a_[r][c]);
      });
    });
    return m > 0 ? probe : 0;
  }

  // Leaves the pivots and U's diagonal in the exchange. Ends in a barrier.
  __device__ __forceinline__ void Factor(int steps, int n) {
    if constexpr (kRolls) {
      int columns = CeilDiv(n - Tile::Group(), kGroups);
      Sync();
      JK_ROLLED
      for (int k = 0; k < steps; ++k) {
        Eliminate(k, 0, columns);
        columns -= HasColumn(k);
      }
      const int next = CeilDiv(steps - Tile::Group(), kGroups);
      ForEachRow([&](int r, int row, int) {
        if (columns == 0) return;
        For(0, kColumns, [&](int c) {
          if (c < columns) slot_(row, Tile::Column(next + c)) = a_[r][c];
        });
      });
      Sync();
    } else {
      // Leaving the loop early would make the compiler copy the tile at each step.
      For(0, kColumns, [&](int c) {
        if (kGroups == 1 && c < steps) Eliminate(c, c, kColumns);
        JK_ROLLED
        for (int k = c * kGroups; kGroups > 1 && k < Min(steps, (c + 1) * kGroups); ++k) {
          Eliminate(k, c, kColumns);
        }
      });
    }
    ForEachRow([&](int r, int row, int k) {
      if (Tile::Group() != 0 || k >= steps) return;
      exchange_.pivots[k] = keys_[r].Place();
      if (kRolls) exchange_.diagonal[k] = slot_(row, k);
    });
    Sync();
  }

  // Calls body(r, row, position) for this thread's rows.
  template <class Body>
  __device__ __forceinline__ void ForEachRow(Body&& body) const {
    For(0, kRows, [&](int r) {
      if (keys_[r].code != RowKey::kPadding) body(r, Tile::Row(r), keys_[r].Position());
    });
  }

  // Leaves L and U in the slot with their rows in place, and notes where each came from.
  __device__ __forceinline__ void Store() {
    ForEachRow([&](int r, int row, int) {
      if (kRolls) For(0, kColumns, [&](int c) { a_[r][c] = slot_(row, Tile::Column(c)); });
    });
    Sync();
    ForEachRow([&](int r, int row, int position) {
      if (Tile::Group() == 0) exchange_.order[position] = row;
      For(0, kColumns, [&](int c) { slot_(position, Tile::Column(c)) = a_[r][c]; });
    });
  }

 private:
  static __device__ void Sync() { typename Tile::Team{}.Sync(); }
  static __device__ bool HasColumn(int k) { return Tile::Group() == (k & (kGroups - 1)); }

  // Sizes are compared as integers, which orders NaN too, so all lanes agree whatever the data.
  __device__ __forceinline__ RowKey ChoosePivot(int c, S& pivot) const {
    using Bits = LaneBits<R>;
    constexpr int kHighShift = 8 * sizeof(Bits) - 32;
    Bits sizes[Tile::kRows], largest = 0;
    For(0, kRows, [&](int r) {
      const R size = kIsComplex<S> ? Abs1(a_[r][c]) : Re(a_[r][c]);
      sizes[r] = keys_[r].Waits() ? BitCast<Bits>(size) & ~Bits{0} >> 1 : 0;
      largest = Max(largest, sizes[r]);
    });
    Bits size = Bits{GroupMax<kLanes>(largest >> kHighShift)} << kHighShift;
    if constexpr (kHighShift > 0) {
      size |= GroupMax<kLanes>(largest >= size ? static_cast<unsigned>(largest) : 0);
    }
    int code = 0;
    For(0, kRows, [&](int r) {
      const int sign = BitCast<Bits>(Re(a_[r][c])) >> (8 * sizeof(Bits) - 1);
      code = Max(code, sizes[r] == size ? keys_[r].code | sign : 0);
    });
    code = GroupMax<kLanes>(code);
    const RowKey choice{code & ~1};
    if constexpr (kIsComplex<S>) {
      pivot = a_[0][c];
      For(1, kRows, [&](int r) { pivot = Select(keys_[r].code == choice.code, a_[r][c], pivot); });
      pivot = Shuffle<kLanes>(pivot, choice.Row() % kLanes);
    } else {
      pivot = BitCast<R>(size | Bits(code) << (8 * sizeof(Bits) - 1));
    }
    return choice;
  }

  // Finishes column k, which is this group's number c. The multipliers of finished rows are zero,
  // which spares the update a test.
  __device__ __forceinline__ RowKey Divide(int k, int c, S (&multipliers)[Tile::kRows]) {
    S pivot;
    const RowKey choice = ChoosePivot(c, pivot);
    const PivotDivisor<S> divisor(Select(IsZeroPivot(pivot), FromParts<S>(1), pivot));
    For(0, kRows, [&](int r) {
      const bool below = keys_[r].Waits() & (keys_[r].code != choice.code);
      const S quotient = divisor.Divide(a_[r][c]);
      multipliers[r] = Select(below, quotient, S{});
      a_[r][c] = Select(below, quotient, a_[r][c]);
      if (kGroups > 1) exchange_.multipliers[k % 2][Tile::Row(r)] = multipliers[r];
      if (kRolls && keys_[r].code != RowKey::kPadding) slot_(Tile::Row(r), k) = a_[r][c];
    });
    if (kGroups > 1 && Tile::Lane() == 0) exchange_.choices[k % 2] = choice;
    if (!kRolls && Tile::Lane() == 0) exchange_.diagonal[k] = pivot;
    return choice;
  }

  // Calls body(c) for the columns in [begin, end), and perhaps a few more after them.
  template <class Body>
  static __device__ __forceinline__ void ForColumns(int begin, int end, Body&& body) {
    JK_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      if (c > 0 && c % tuning::ColumnChunk(kColumns) == 0 && c >= end) return;
      if (c >= begin) body(c);
    }
  }

  // This group's unfinished columns are among those in [first, end).
  __device__ __forceinline__ void Eliminate(int k, int first, int end) {
    RowKey choice{};
    S multipliers[Tile::kRows];
    if (HasColumn(k)) choice = Divide(k, first, multipliers);
    Sync();
    if constexpr (kGroups > 1) {
      choice = exchange_.choices[k % 2];
      For(0, kRows, [&](int r) { multipliers[r] = exchange_.multipliers[k % 2][Tile::Row(r)]; });
    }

    // Each group passes its part of the pivot row around, sixteen bytes at a time.
    constexpr Fixed<LuExchange<S, Tile>::kVector> kVector;
    S* const above = exchange_.pivot_row[Tile::Group()];
    ForColumns((first + (kGroups == 1 && !kRolls)) / kVector * kVector, end, [&](int c) {
      For(0, kRows, [&](int r) {
        if (c % kVector != 0 || keys_[r].code != choice.code) return;
        For(0, kVector, [&](int e) { above[c + e] = a_[r][c + e]; });
      });
    });
    __syncwarp();
    For(0, kRows, [&](int r) { keys_[r].Exchange(k, choice); });
    const auto update = [&](int c, int to) {
      For(0, kRows, [&](int r) { a_[r][to] = MinusProduct(a_[r][c], multipliers[r], above[c]); });
    };
    if (kRolls && HasColumn(k)) {
      ForColumns(1, end, [&](int c) { update(c, c - 1); });
    } else {
      if (kRolls || Tile::Column(first) > k) update(first, first);
      ForColumns(first + 1, end, [&](int c) { update(c, c); });
    }
  }

  const Matrix<S> slot_;
  LuExchange<S, Tile>& exchange_;
  S a_[Tile::kRows][Tile::kColumns];
  RowKey keys_[Tile::kRows];
};

}  // namespace jaxkernels::tuned
