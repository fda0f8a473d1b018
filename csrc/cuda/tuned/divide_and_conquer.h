// Cuppen's divide and conquer for a real tridiagonal matrix, from blocks of size 1 up, with Gu and
// Eisenstat's recomputed weights to keep the vectors orthogonal. Unlike QR iteration it is parallel
// within one matrix, which matters once few matrices fit on a multiprocessor. A team does all the
// merges of a level together, with thread j in charge of eigenvalue j.
#pragma once

#include "cuda/tuned/secular.h"
#include "cuda/tuned/spectrum.h"

namespace jaxkernels::tuned {

// The first and last entries of an eigenvector of a block.
template <class R>
struct Ends {
  R first, last;
};

// A rotation of two columns with close eigenvalues, after which `dropped` takes no further part.
template <class R>
struct Deflation {
  Rotation<R> rotation;
  int16_t kept, dropped;  // Negative where there is none.
};

template <class R>
struct MergeMemory {
  Region<Pole<R>> poles;
  Region<SecularRoot<R>> roots;
  Region<Ends<R>> ends;
  Region<Deflation<R>> deflations;
  Region<int16_t> sources;    // The column of each pole, and after them of each deflated value.
  Region<int16_t> poles_end;  // At the start of each block.

  MergeMemory(SlotPlan& plan, int n)
      : poles(plan.Reserve<Pole<R>>(n)),
        roots(plan.Reserve<SecularRoot<R>>(n)),
        ends(plan.Reserve<Ends<R>>(n)),
        deflations(plan.Reserve<Deflation<R>>(n)),
        sources(plan.Reserve<int16_t>(n)),
        poles_end(plan.Reserve<int16_t>(n)) {}
};

// The block, of 2^level nearly equal ones, that holds index j.
struct MergedBlock {
  int begin, middle, end;

  __device__ MergedBlock(int n, int level, int j) {
    const int number = (((j + 1) << level) - 1) / n;
    begin = number * n >> level;
    middle = (2 * number + 1) * n >> (level + 1);
    end = (number + 1) * n >> level;
  }
};

// The steps of one level. A barrier must separate each from the next.
template <class R>
class Merge {
 public:
  __device__ Merge(const SlotTeam& team, const SpectrumMemory<R>& spectrum,
                   const MergeMemory<R>& memory, int level, int j)
      : band_(spectrum.band.Of(team)),
        order_(spectrum.order.Of(team)),
        poles_(memory.poles.Of(team)),
        roots_(memory.roots.Of(team)),
        ends_(memory.ends.Of(team)),
        deflations_(memory.deflations.Of(team)),
        sources_(memory.sources.Of(team)),
        poles_end_(memory.poles_end.Of(team)),
        block_(spectrum.n, level, j),
        j_(j) {}

  // The block is diag(d) + rho z z^T. Scales that to about 1, and sorts it by d.
  __device__ __forceinline__ void Sort() {
    const bool alone = block_.end - block_.begin == 1, upper = j_ < block_.middle;
    const R coupling = alone ? R{0} : band_[block_.middle - 1].coupling;
    const R value = band_[j_].diagonal;
    R largest = Abs(coupling);
    int place = block_.begin;
#pragma unroll 4
    for (int i = block_.begin; i < block_.end; ++i) {
      const R other = band_[i].diagonal;
      largest = Max(largest, Abs(other));
      place += i < j_ ? other <= value : other < value;
    }
    power_ = PowerOfTwoBelow(largest);
    rho_ = Abs(coupling) * InversePowerOfTwo(power_);
    Ends<R>& ends = ends_[j_];
    poles_[place] = {value * InversePowerOfTwo(power_),
                     upper ? ends.last : TimesSignOf(ends.first, coupling)};
    order_[place] = static_cast<int16_t>(j_);
    if (!alone) (upper ? ends.last : ends.first) = 0;
    deflations_[j_].dropped = -1;
  }

  // Sets aside the poles whose weight is negligible, or can be moved to a close neighbour.
  __device__ __forceinline__ void Deflate() {
    if (j_ != block_.begin) return;
    constexpr R kTolerance = 2 * Limits<R>::kEpsilon;
    int kept = block_.begin, deflated = block_.end, previous_column = -1;
    Pole<R> previous{};
    JK_ROLLED
    for (int i = block_.begin; i < block_.end; ++i) {
      Pole<R> pole = poles_[i];
      const int16_t column = order_[i];
      if (rho_ * Abs(pole.z) <= kTolerance) {
        sources_[--deflated] = column;
        continue;
      }
      const R gap = pole.value - previous.value;
      if (previous_column >= 0 && Abs(gap * pole.z * previous.z) <=
                                      kTolerance * (pole.z * pole.z + previous.z * previous.z)) {
        const Rotation<R> rotation = Annihilate(pole.z, previous.z, pole.z);
        const R transfer = gap * rotation.s * rotation.s;
        pole.value -= transfer;
        band_[previous_column].diagonal = (previous.value + transfer) * power_;
        rotation.Apply(ends_[column].first, ends_[previous_column].first);
        rotation.Apply(ends_[column].last, ends_[previous_column].last);
        deflations_[i] = {rotation, column, static_cast<int16_t>(previous_column)};
        sources_[--deflated] = static_cast<int16_t>(previous_column);
        --kept;
      }
      poles_[kept] = previous = pole;
      sources_[kept++] = column;
      previous_column = column;
    }
    poles_end_[j_] = static_cast<int16_t>(kept);
  }

  template <class S>
  __device__ __forceinline__ void DeflateRow(S* row, int n) const {
#pragma unroll 4
    for (int i = 0; i < n; ++i) {
      const Deflation<R>& deflation = deflations_[i];
      if (deflation.dropped < 0) continue;
      deflation.rotation.Apply(row[deflation.kept], row[deflation.dropped]);
    }
  }

  // Returns whether it converged.
  __device__ __forceinline__ bool Solve() {
    const int begin = block_.begin;
    return j_ >= PolesEnd() ||
           SolveSecular(poles_ + begin, PolesEnd() - begin, rho_, j_ - begin, roots_[j_]);
  }

  // The z, up to a common factor, for which the computed roots are exact.
  __device__ __forceinline__ void Reweigh() {
    const int end = PolesEnd();
    if (j_ >= end) return;
    const R value = poles_[j_].value;
    R product = 1;
#pragma unroll 4
    for (int i = block_.begin; i < end; ++i) {
      product *=
          roots_[i].DistanceTo(value) * QuickReciprocal(i == j_ ? R{-1} : value - poles_[i].value);
    }
    poles_[j_].z = TimesSignOf(QuickRoot(product), poles_[j_].z);
  }

  // Calls add(column, weight) for the old vectors that make up new vector j. Returns the factor
  // that normalises their sum.
  template <class Add>
  __device__ __forceinline__ R Combine(Add&& add) const {
    const int end = PolesEnd();
    if (j_ >= end) {
      add(sources_[j_], R{1});
      return 1;
    }
    const SecularRoot<R> root = roots_[j_];
    R squares = 0;
#pragma unroll 2
    for (int i = block_.begin; i < end; ++i) {
      const Pole<R> pole = poles_[i];
      const R weight = pole.z * QuickReciprocal(root.DistanceTo(pole.value));
      squares += weight * weight;
      add(sources_[i], weight);
    }
    return QuickInverseRoot(squares);
  }

  __device__ __forceinline__ Ends<R> NewEnds() const {
    Ends<R> sum{};
    const R factor = Combine([&](int column, R weight) {
      sum.first += ends_[column].first * weight;
      sum.last += ends_[column].last * weight;
    });
    return {sum.first * factor, sum.last * factor};
  }

  __device__ __forceinline__ R NewValue() const {
    return j_ < PolesEnd() ? roots_[j_].Value() * power_ : band_[sources_[j_]].diagonal;
  }

 private:
  __device__ int PolesEnd() const { return poles_end_[block_.begin]; }

  Band<R>* band_;
  int16_t* order_;
  Pole<R>* poles_;
  SecularRoot<R>* roots_;
  Ends<R>* ends_;
  Deflation<R>* deflations_;
  int16_t *sources_, *poles_end_;
  MergedBlock block_;
  int j_;
  R power_ = 1, rho_ = 0;
};

// Replaces the columns of `vectors` by their combinations, in place, a few rows at a time. This
// thread is one of `groups` that serve its column.
template <class S>
__device__ __forceinline__ void CombineVectors(const SlotTeam& team, const Merge<RealOf<S>>& merge,
                                               Matrix<S> vectors, int rows, int j, int group,
                                               int groups) {
  constexpr int kRows = sizeof(S) == 4 ? 16 : 8;
  for (int base = 0; base < rows; base += groups * kRows) {
    const int top = base + group * kRows;
    const bool active = group < groups && top < rows;
    S sums[kRows] = {};
    RealOf<S> factor = 0;
    if (active) {
      int offsets[kRows];  // In bytes, or each load would take two instructions for its address.
      For(0, Fixed<kRows>{},
          [&](int r) { offsets[r] = Min(top + r, rows - 1) * vectors.row_stride * sizeof(S); });
      factor = merge.Combine([&](int column, RealOf<S> weight) {
        const auto* const entries = reinterpret_cast<const std::byte*>(vectors.data + column);
        For(0, Fixed<kRows>{}, [&](int r) {
          sums[r] = sums[r] + *reinterpret_cast<const S*>(entries + offsets[r]) * weight;
        });
      });
    }
    team.Sync();
    For(0, Fixed<kRows>{}, [&](int r) {
      if (active && top + r < rows) vectors(top + r, j) = sums[r] * factor;
    });
  }
}

// Leaves the eigenvalues on the band's diagonal, and multiplies `vectors`, which has n rows or
// none, by the eigenvectors. The team must have at least n threads. Begins with a barrier.
template <class S>
__device__ __forceinline__ void TeamDivideAndConquer(const SlotTeam& team,
                                                     const SpectrumMemory<RealOf<S>>& spectrum,
                                                     const MergeMemory<RealOf<S>>& memory,
                                                     Matrix<S> vectors, int rows) {
  using R = RealOf<S>;
  const int n = spectrum.n, group = team.Rank() / n, j = team.Rank() - group * n;
  const bool in_charge = group == 0;
  Band<R>* const band = spectrum.band.Of(team);
  Ends<R>* const ends = memory.ends.Of(team);
  int& status = spectrum.outcome.Of(team)->status;
  team.Sync();
  if (in_charge && status != 0) {
    band[j] = {};  // NaN has no order, and the indices depend on one.
  } else if (in_charge) {
    if (j > 0) band[j].diagonal -= Abs(band[j - 1].coupling);
    if (j < n - 1) band[j].diagonal -= Abs(band[j].coupling);
  }
  if (in_charge) ends[j] = {1, 1};

  bool converged = true;
  for (int level = 31 - __clz(n - 1); level >= 0; --level) {
    Merge<R> merge(team, spectrum, memory, level, j);
    team.Sync();
    if (in_charge) merge.Sort();
    team.Sync();
    if (in_charge) merge.Deflate();
    team.Sync();
    // Where there are threads to spare, those that have no root to find take the rows.
    if (const int i = team.Size() - 1 - team.Rank(); i < rows) merge.DeflateRow(&vectors(i, 0), n);
    if (in_charge) converged &= merge.Solve();
    team.Sync();
    const bool vectors_needed = level > 0 || rows > 0;
    if (in_charge && vectors_needed) merge.Reweigh();
    team.Sync();
    const Ends<R> new_ends = in_charge && level > 0 ? merge.NewEnds() : Ends<R>{};
    const R new_value = in_charge ? merge.NewValue() : R{0};
    CombineVectors(team, merge, vectors, rows, j, group, team.Size() / n);
    team.Sync();
    if (in_charge) {
      ends[j] = new_ends;
      band[j].diagonal = new_value;
    }
  }
  if (!converged) status = kStatusUnconverged;
}

}  // namespace jaxkernels::tuned
