// One merge of divide and conquer, for a tridiagonal matrix (Cuppen) or a bidiagonal one (Gu and
// Eisenstat). The halves' vectors times `mixing` are the vectors of the whole.
//
// In the bases of its halves, a tridiagonal block is diag(d) + rho z z^T. A bidiagonal block has
// one row fewer than columns, so its last right vector is a null vector. In its halves' bases it is
// diag(d) with z^T for the row that joins them, where d is 0. The squares of its singular values
// then solve the same secular equation. That is in double precision for the range of those squares.
#pragma once

#include "cuda/blocked/wave.h"
#include "cuda/tuned/band_iterations.h"
#include "cuda/tuned/secular.h"

namespace jaxkernels::blocked {

// Part number `index`, of 2^level nearly equal ones.
struct Halves {
  int begin, middle, end;

  JK_HOST_DEVICE Halves(int n, int level, int index)
      : begin(int64_t{index} * n >> level),
        middle((2 * int64_t{index} + 1) * n >> (level + 1)),
        end((int64_t{index} + 1) * n >> level) {}
};

// After this rotation of two columns, `dropped` takes no further part.
struct Deflation {
  Rotation<double> rotation;
  int kept, dropped;
};

// An entry for each column. Those of a merge begin at its first column.
template <bool kSingular>
struct MergeEntry {
  tuned::Pole<double> pole;
  tuned::SecularRoot<double, kSingular> root;
  Deflation deflation;
  int source;  // The old column of a pole, and after the poles of a deflated value.
  int order;   // The old columns by ascending value.
};

template <class R, bool kSingular>
class Merge {
 public:
  // Indices count from the block's first column.
  __device__ Merge(const BlockTeam& team, int size, int half, double* values,
                   MergeEntry<kSingular>* entries)
      : team_(team), size_(size), half_(half), values_(values), entries_(entries) {}

  // Leaves the new values, and returns whether this thread's roots converged. `joint` is the band
  // at the last column of the first half, and `vectors` are the right ones.
  __device__ __forceinline__ bool Run(Matrix<double> joint, Matrix<R> vectors, Matrix<R> mixing,
                                      Matrix<R> left_mixing) {
    __shared__ Counts shared_counts;
    Sort(joint, vectors);
    if (team_.Rank() == 0) shared_counts = Deflate();
    team_.Sync();
    counts_ = shared_counts;
    bool converged = true;
    if (kSingular && counts_.poles == 1) {
      if (team_.Rank() == 0) values_[0] = Abs(entries_[0].pole.z) * 2 * power_;
    } else {
      ForEach(team_, 0, counts_.poles, [&](int j) { converged &= Solve(j); });
      ForEach(team_, 0, counts_.poles, [&](int j) { Reweigh(j); });
    }
    Share(team_, 0, size_, [&](int j) {
      Mix</*kLeft=*/false>(j, mixing.Column(j));
      if (kSingular) Mix</*kLeft=*/true>(j, left_mixing.Column(j));
    });
    return converged;
  }

 private:
  using Pole = tuned::Pole<double>;
  static constexpr double kTolerance = 2 * Limits<R>::kEpsilon;

  struct Counts {
    int poles, deflations;
  };

  struct Poles {
    const MergeEntry<kSingular>* entries;
    __device__ Pole operator[](int i) const { return entries[i].pole; }
  };

  // The columns other than the null vector.
  __device__ int Columns() const { return size_ - kSingular; }

  // Scales the problem to about 1 and z to a norm of at most sqrt(2), and sorts the poles.
  __device__ __forceinline__ void Sort(Matrix<double> joint, Matrix<R> vectors) {
    const double coupling = joint(1, 0), diagonal = kSingular ? joint(0, 0) : 0;
    const double largest = Largest(team_, 0, size_, [&](int j) { return Abs(values_[j]); });
    power_ = PowerOfTwoBelow(Max(largest, Max(Abs(coupling), Abs(diagonal))));
    const double scale = InversePowerOfTwo(power_);
    rho_ = kSingular ? 4 : Abs(coupling) * scale;
    const double above = kSingular ? diagonal * scale / 2 : 1;
    const double below = kSingular ? coupling * scale / 2 : TimesSignOf(1.0, coupling);
    const auto weight = [&](int j) {
      return j < half_ ? above * vectors(half_ - 1, j) : below * vectors(half_, j);
    };
    // Of the two null vectors, a combination that z misses stays one. The other is pole 0.
    double joined = 0;
    if (kSingular) {
      const double first = weight(half_ - 1), second = weight(size_ - 1);
      joined = first;
      if (second != 0) null_rotation_ = MakeRotation(first, second, joined);
    }
    const auto key = [&](int j) { return kSingular && j == half_ - 1 ? -1 : values_[j]; };
    ForEach(team_, 0, Columns(), [&](int j) {
      const double mine = key(j);
      int place = 0;
      for (int i = 0; i < Columns(); ++i) place += i < j ? key(i) <= mine : key(i) < mine;
      entries_[place].pole = {values_[j] * scale, kSingular && place == 0 ? joined : weight(j)};
      entries_[place].order = j;
    });
  }

  // Sets aside the poles whose weight is negligible, or can be moved to a close neighbour.
  __device__ __forceinline__ Counts Deflate() {
    Counts counts{0, 0};
    int last = Columns(), previous_column = -1;
    Pole previous{};
    const auto set_aside = [&](int column, double value) {
      entries_[--last].source = column;
      values_[last] = value * power_;
    };
    JK_ROLLED
    for (int i = 0; i < Columns(); ++i) {
      Pole pole = entries_[i].pole;
      const int column = entries_[i].order;
      const bool stays = kSingular && i == 0;
      if (!stays && (kSingular ? 2 : rho_) * Abs(pole.z) <= kTolerance) {
        set_aside(column, pole.value);
        continue;
      }
      const double gap = pole.value - previous.value;
      const bool close = kSingular ? gap <= kTolerance
                                   : Abs(gap * pole.z * previous.z) <=
                                         kTolerance * (pole.z * pole.z + previous.z * previous.z);
      if (counts.poles > kSingular && close) {
        const Rotation<double> rotation = tuned::Annihilate(pole.z, previous.z, pole.z);
        const double transfer = gap * rotation.s * rotation.s;
        pole.value -= transfer;
        set_aside(previous_column, previous.value + transfer);
        entries_[counts.deflations++].deflation = {rotation, column, previous_column};
        --counts.poles;
      }
      entries_[counts.poles].pole = previous = pole;
      entries_[counts.poles++].source = previous_column = column;
    }
    if (kSingular) entries_[size_ - 1].source = size_ - 1;
    if (kSingular && counts.poles > 1) {
      // Pole 0 cannot be set aside, so it needs a weight, and room.
      double &z = entries_[0].pole.z, &nearest = entries_[1].pole.value;
      z = TimesSignOf(Max(Abs(z), kTolerance / 4), z);
      nearest = Max(nearest, kTolerance / 2);
    }
    return counts;
  }

  __device__ __forceinline__ bool Solve(int j) {
    auto& root = entries_[j].root;
    const bool converged = tuned::SolveSecular(Poles{entries_}, counts_.poles, rho_, j, root);
    values_[j] = root.Value() * power_;
    return converged;
  }

  // The sqrt(rho) z for which the computed roots are exact, which keeps the vectors orthogonal.
  __device__ __forceinline__ void Reweigh(int j) {
    Pole& pole = entries_[j].pole;
    const double value = pole.value;
    double product = 1;
#pragma unroll 4
    for (int i = 0; i < counts_.poles; ++i) {
      const auto root = entries_[i].root;
      product *= root.DistanceTo(value) *
                 QuickReciprocal(i == j ? -1.0 : root.Gap(value, entries_[i].pole.value));
    }
    pole.z = TimesSignOf(QuickRoot(product), pole.z);
  }

  template <bool kLeft>
  __device__ __forceinline__ void Mix(int j, Matrix<R> column) const {
    const int poles = counts_.poles;
    const bool combines = j < poles && poles > 1;
    for (int i = combines ? poles : 0; i < size_; ++i) column[entries_[i].source] = i == j;
    if (combines) {
      const auto root = entries_[j].root;
      const auto weight = [&](int i) {
        const Pole pole = entries_[i].pole;
        const double right = pole.z * QuickReciprocal(root.DistanceTo(pole.value));
        return !kLeft ? right : i == 0 ? -1 : right * pole.value;
      };
      double squares = 0;
#pragma unroll 4
      for (int i = 0; i < poles; ++i) squares += AbsSquared(weight(i));
      const double factor = QuickInverseRoot(squares);
#pragma unroll 2
      for (int i = 0; i < poles; ++i) column[entries_[i].source] = weight(i) * factor;
    } else if (kLeft && j == 0) {
      column[entries_[0].source] = TimesSignOf(1.0, entries_[0].pole.z);
    }
    const auto undo = [&](const Deflation& deflation) {
      double kept = column[deflation.kept], dropped = column[deflation.dropped];
      Rotation<double>{deflation.rotation.c, -deflation.rotation.s}.Apply(kept, dropped);
      column[deflation.kept] = kept;
      column[deflation.dropped] = dropped;
    };
    for (int i = counts_.deflations - 1; i >= 0; --i) undo(entries_[i].deflation);
    if (kSingular && !kLeft) undo({null_rotation_, half_ - 1, size_ - 1});
  }

  const BlockTeam& team_;
  const int size_, half_;
  double* const values_;
  MergeEntry<kSingular>* const entries_;
  double power_ = 1, rho_ = 0;
  Rotation<double> null_rotation_{1, 0};
  Counts counts_{};
};

}  // namespace jaxkernels::blocked
