// Cholesky's factorisation on a tile in registers.
#pragma once

#include "algorithms/steps/hermitian.h"
#include "cuda/tuned/tiles.h"

namespace jaxkernels::tuned {

// A square root and its reciprocal, refined from one estimate. Both are NaN unless x > 0.
template <class R>
struct Root {
  R value, inverse;

  __device__ explicit Root(R x) {
    const R estimate = rsqrt(x), rough = x * estimate;
    value = std::fma(std::fma(-rough, rough, x), estimate / 2, rough);
    inverse = std::fma(std::fma(-value, estimate, R{1}), estimate, estimate);
  }
};

// One column of the factor on its way to all threads, ordered so that a thread finds the entries
// for its own columns side by side. The padding keeps groups and teams in different banks.
template <class S, class Tile>
struct alignas(16) PassedColumn {
  S by_group[Tile::kGroups][Tile::kRows * Tile::kLanes / Tile::kGroups + 16 / sizeof(S)];

  __device__ S& operator[](unsigned row) {
    return by_group[row % Tile::kGroups][row / Tile::kGroups];
  }
};

// Which entries of a slot count, and where the factor goes.
struct CholeskyInput {
  int n;
  bool lower, symmetrize;
};

// Right-looking, in registers. Entries above the diagonal or outside the matrix are meaningless,
// and never reach the others.
template <class S, class Tile>
struct TileCholesky {
  S a[Tile::kRows][Tile::kColumns];

  // The first row slot that reaches the diagonal in column slot c.
  static __device__ constexpr int Top(int c) { return c * Tile::kGroups / Tile::kLanes; }

  // Returns a sum of ZeroIfFinite over the input.
  __device__ __forceinline__ RealOf<S> Load(const CholeskyInput& input, Matrix<S> slot) {
    RealOf<S> probe = 0;
    // Rows past the last one repeat it, and such columns are zero.
    const auto load = [&](auto entry_at) {
      JK_UNROLL
      for (int c = 0; c < Tile::kColumns; ++c) {
        const int j = Tile::Column(c);
        JK_UNROLL
        for (int r = Top(c); r < Tile::kRows; ++r) {
          const int i = Min(Tile::Row(r), input.n - 1);
          const S entry = j <= (r == Top(c) ? i : input.n - 1) ? entry_at(i, j) : S{};
          a[r][c] = FromParts<S>(Re(entry), i == j ? 0 : Im(entry));
          probe += ZeroIfFinite(a[r][c]);
        }
      }
    };
    if (input.symmetrize) {
      load([&](int i, int j) { return HermitianMean(slot(i, j), slot(j, i)); });
    } else if (input.lower) {
      load([&](int i, int j) { return slot(i, j); });
    } else {
      load([&](int i, int j) { return Conj(slot(j, i)); });
    }
    return probe;
  }

  // Returns the number of good pivots. Steps use the two buffers in turn, which makes one barrier a
  // step enough.
  __device__ __forceinline__ int Factor(int n, PassedColumn<S, Tile> (&buffers)[2]) {
    int good = 0;
    JK_UNROLL
    for (int c = 0; c < Tile::kColumns; ++c) {
      JK_ROLLED
      for (int group = 0; group < Tile::kGroups; ++group) {
        const int k = c * Tile::kGroups + group;
        if (k >= n) return good;
        Eliminate(k, c, group, buffers[k % 2]);
        good += Re(buffers[k % 2][k]) > 0;  // After a bad pivot, all are NaN.
      }
    }
    return good;
  }

  __device__ __forceinline__ void Eliminate(int k, int c, int group,
                                            PassedColumn<S, Tile>& column) {
    if (Tile::Group() == group) {
      const Root root(Shuffle<Tile::kLanes>(Re(a[Top(c)][c]), k % Tile::kLanes));
      JK_UNROLL
      for (int r = Top(c); r < Tile::kRows; ++r) {
        a[r][c] = Select(Tile::Row(r) == k, FromParts<S>(root.value), a[r][c] * root.inverse);
        column[Tile::Row(r)] = a[r][c];
      }
    }
    typename Tile::Team{}.Sync();
    S left[Tile::kRows];
    JK_UNROLL
    for (int r = Top(c); r < Tile::kRows; ++r)
      left[r] = Tile::kGroups == 1 ? a[r][c] : column[Tile::Row(r)];
    JK_UNROLL
    for (int later = c; later < Tile::kColumns; ++later) {
      if (later == c && Tile::Group() <= group) continue;
      const S right = Conj(column.by_group[Tile::Group()][later]);
      JK_UNROLL
      for (int r = Top(later); r < Tile::kRows; ++r)
        a[r][later] = MinusProduct(a[r][later], left[r], right);
    }
  }

  __device__ __forceinline__ void Store(const CholeskyInput& input, Matrix<S> slot, bool failed) {
    const RealOf<S> scale = failed ? NotANumber<RealOf<S>>() : 1;
    const auto store = [&](auto put) {
      JK_UNROLL
      for (int r = 0; r < Tile::kRows; ++r) {
        if (Tile::Row(r) >= input.n) continue;
        JK_UNROLL
        for (int c = 0; c < Tile::kColumns; ++c) {
          const int i = Tile::Row(r), j = Tile::Column(c);
          put(i, j, r > Top(c) || (r == Top(c) && j <= i) ? a[r][c] * scale : S{});
        }
      }
    };
    if (input.lower) {
      store([&](int i, int j, S entry) { slot(i, j) = entry; });
    } else {
      store([&](int i, int j, S entry) {
        if (j < input.n) slot(j, i) = j <= i ? Conj(entry) : S{};
      });
    }
  }
};

}  // namespace jaxkernels::tuned
