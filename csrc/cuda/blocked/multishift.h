// The QR iteration for a Hessenberg matrix in global memory, by one block. A sweep chases a chain
// of bulges, a warp for each, through a window that moves down the diagonal in shared memory. Every
// other row and column then takes all of a window's reflectors at once, in a thread's registers.
#pragma once

#include "algorithms/steps/francis.h"
#include "cuda/blocked/wave.h"

namespace jaxkernels::blocked {

template <class S>
class Multishift {
  using R = RealOf<S>;
  using Shift = decltype(ShiftOfBlock(DiagonalBlock<S>{}));

  static constexpr int kBulges = tuning::kBulgesAChain, kOrder = kBulgeOrder<S>;
  static constexpr int kShifts = kBulges * (kOrder - 1);
  static constexpr int kSteps = tuning::StepsAWindow(sizeof(R));
  // The rows that a window's reflectors act on. It also holds the one before and the one after.
  static constexpr int kReflected = kBulges * kOrder + kSteps - 1, kSide = kReflected + 2;
  static constexpr int kSmall = tuning::kLargestBlockSolvedWhole;
  static_assert(kShifts <= kSmall);
  // Then the plain iteration takes over, which has more ways out of a stall.
  static constexpr int kMostSweeps = 100;

  struct Shared {
    BulgeReflector<S> log[kSteps][kBulges];
    Shift shifts[kBulges];
    S entries[std::max(kSide * (kSide | 1), 2 * kSmall * (kSmall | 1))];
  };

 public:
  static constexpr int kThreads = 32 * kBulges;
  static Grid Block() { return {1, kThreads, sizeof(Shared)}; }

  // `warp` cuts the block into teams of 32.
  __device__ Multishift(const BlockTeam& team, const BlockTeam& warp, SchurFactors<S> factors)
      : team_(team), warp_(warp), factors_(factors), h_{factors.t.data, factors.t.row_stride} {}

  // As IterateToSchurForm. The vectors' columns should be contiguous.
  __device__ __forceinline__ bool Iterate() const {
    bool unconverged = false;
    for (int last = factors_.n - 1, sweeps = 0; last > 0 && sweeps < kMostSweeps;) {
      francis::Window<S> block = francis::Deflate(team_, h_, last);
      if (block.last == 0) break;
      sweeps = block.last == last ? sweeps + 1 : 1;
      last = block.last;
      if (last - block.first < kSmall) {
        unconverged |= SolveWhole(block.first, last);
        last = block.first - 1;
        sweeps = 0;
        continue;
      }
      if (sweeps % francis::kSweepsBeforeExceptional == 0) {
        francis::BreakStall(team_, h_, last, block, true, false, R(sweeps));
        ForEach(team_, 0, kBulges, [&](int i) { shared().shifts[i] = ShiftOfBlock(block.corner); });
      } else {
        FindShifts(last);
      }
      Sweep(block.first, last);
    }
    return IterateToSchurForm(team_, factors_) || unconverged;
  }

 private:
  static __device__ Shared& shared() { return *DynamicShared<Shared>(); }

  // Leaves the Schur form of a diagonal block in shared memory. Only the first warp learns whether
  // it failed.
  __device__ __forceinline__ bool Solve(int first, SchurFactors<S> small) const {
    Copy(team_, small.t, h_.From(first, first), small.n, small.n);
    return warp_.Index() == 0 && IterateToSchurForm(warp_, small);
  }

  // The eigenvalues of the trailing block. A real bulge takes a conjugate pair or two real ones.
  __device__ __forceinline__ void FindShifts(int last) const {
    const Matrix<S> t{shared().entries, kShifts | 1};
    Solve(last + 1 - kShifts, {t, t, kShifts, SchurParts::kDiagonalBlocks});
    Once(team_, [&] {
      Shift* next = shared().shifts;
      JK_ROLLED
      for (int k = kShifts - 1, unpaired = -1; k >= 0; --k) {
        if constexpr (kIsComplex<S>) {
          *next++ = t(k, k);
        } else if (k > 0 && t(k, k - 1) != 0) {
          *next++ = ShiftOfBlock(DiagonalBlockAt(t, --k));
        } else if (unpaired < 0) {
          unpaired = k;
        } else {
          const R half_gap = (t(unpaired, unpaired) - t(k, k)) / 2;
          *next++ = {t(k, k) + half_gap, -half_gap * half_gap};
          unpaired = -1;
        }
      }
    });
  }

  // Finishes a small unreduced block, and returns whether that failed.
  __device__ __forceinline__ bool SolveWhole(int first, int last) const {
    const int size = last - first + 1;
    const Matrix<S> t{shared().entries, kSmall | 1}, u = t.From(kSmall, 0).Transposed();
    SetIdentity(team_, u, kSmall, kSmall);
    const bool failed = team_.Any(Solve(first, {t, u, size, SchurParts::kFormAndVectors}));
    Copy(team_, h_.From(first, first), t, size, size);
    ForEachLineOutside(first, last, [&](const Line& line) {
      S x[kSmall];
      line.Read(x, first, first, last);
      JK_ROLLED
      for (int j = 0; j < size; ++j) {
        S sum{};
        For(0, Fixed<kSmall>{}, [&](int i) { sum = PlusProduct(sum, x[i], u(i, j)); });
        line.Write(first + j, sum);
      }
    });
    return failed;
  }

  __device__ __forceinline__ void Sweep(int first, int last) const {
    const Matrix<S> window{shared().entries, kSide | 1};
    // At the window's first step, the last bulge is in its row 1.
    JK_ROLLED
    for (int top = first - (kBulges - 1) * kOrder - 1; top + 1 < last; top += kSteps) {
      const int low = Max(top, first), high = Min(top + kSide - 1, last);
      const int steps = Min(last - top - 1, kSteps);
      const auto inside = [&](int i) { return low <= top + i && top + i <= high; };
      ShareEntries(team_, kSide, kSide, [&](int i, int j) {
        if (inside(i) && inside(j)) {
          Fetch<true>(window(i, j), h_(top + i, top + j));
        } else {
          window(i, j) = S{};
        }
      });
      FinishFetching();
      team_.Sync();
      JK_ROLLED
      for (int step = 0; step < steps; ++step) Advance(window, step, first - top, last - top);
      ShareEntries(team_, kSide, kSide, [&](int i, int j) {
        if (inside(i) && inside(j)) h_(top + i, top + j) = window(i, j);
      });
      ForEachLineOutside(low, high, [&](const Line& line) {
        S x[kReflected];
        line.Read(x, top + 1, low, high);
        Replay(x, steps);
        For(0, Fixed<kReflected>{}, [&](int i) {
          if (inside(1 + i)) line.Write(top + 1 + i, x[i]);
        });
      });
    }
  }

  // Where a bulge starts among the reflected rows. Bulge 0 leads.
  static __device__ constexpr int Position(int step, int bulge) {
    return step + (kBulges - 1 - bulge) * kOrder;
  }

  // Moves each bulge that is within the block [first, last] down a row. The bulges' rows are
  // disjoint, and so are their columns.
  __device__ __forceinline__ void Advance(Matrix<S> h, int step, int first, int last) const {
    const int bulge = warp_.Index(), k = 1 + Position(step, bulge);
    const bool active = first <= k && k < last;
    S x[kOrder];
    For(0, Fixed<kOrder>{}, [&](int i) { x[i] = h(k + i, k - 1); });
    if (k == first) francis::StartBulge(h.From(k, k), shared().shifts[bulge], x);
    const BulgeReflector<S> reflector = francis::MakeBulgeReflector<kOrder>(x, active);
    warp_.Sync();
    if (warp_.Rank() == 0) shared().log[step][bulge] = reflector;
    if (active) {
      if (k > first) Share(warp_, 0, kOrder, [&](int i) { h(k + i, k - 1) = i == 0 ? x[0] : S{}; });
      Share(warp_, k, kSide, [&](int j) { reflector.template Apply<false>(h, k, j); });
    }
    team_.Sync();
    if (active) {
      Share(warp_, 0, k + kOrder + 1, [&](int i) { reflector.template Apply<true>(h, i, k); });
    }
    team_.Sync();
  }

  static __device__ __forceinline__ void Replay(S (&x)[kReflected], int steps) {
    For(0, Fixed<kSteps>{}, [&](int step) {
      if (step >= steps) return;
      For(0, Fixed<kBulges>{}, [&](int bulge) {
        const BulgeReflector<S> reflector = shared().log[step][bulge];
        S part[kOrder];
        For(0, Fixed<kOrder>{}, [&](int i) { part[i] = x[Position(step, bulge) + i]; });
        reflector.template Reflect<true>(part);
        For(0, Fixed<kOrder>{}, [&](int i) { x[Position(step, bulge) + i] = part[i]; });
      });
    });
  }

  // A row, or the conjugate of a column, which a similarity multiplies from the right alike.
  struct Line {
    Matrix<S> entries;
    bool conjugate;

    // From `start` on, with zeros outside [low, high]. All loads start before any is waited for.
    template <int kCount>
    __device__ __forceinline__ void Read(S (&x)[kCount], int start, int low, int high) const {
      For(0, Fixed<kCount>{},
          [&](int i) { x[i] = low <= start + i && start + i <= high ? entries[start + i] : S{}; });
      if (conjugate) For(0, Fixed<kCount>{}, [&](int i) { x[i] = Conj(x[i]); });
    }
    __device__ void Write(int i, S x) const { entries[i] = conjugate ? Conj(x) : x; }
  };

  // The rows above a diagonal block, the columns after it, and the rows of the vectors.
  template <class Body>
  __device__ __forceinline__ void ForEachLineOutside(int first, int last, Body&& body) const {
    const int n = factors_.n, size = last - first + 1;
    const int lines = factors_.parts == SchurParts::kFormAndVectors ? 2 * n : n;
    ForEach(team_, 0, lines - size, [&](int number) {
      const int i = number < first ? number : number + size;
      body(i >= n     ? Line{factors_.z.From(i - n, 0), false}
           : i > last ? Line{h_.Column(i), true}
                      : Line{h_.From(i, 0), false});
    });
  }

  const BlockTeam &team_, &warp_;
  SchurFactors<S> factors_;
  Matrix<S> h_;
};

}  // namespace jaxkernels::blocked
