// Implicit QR iterations on real tridiagonal and bidiagonal matrices whose norm is about 1. One
// thread runs each, a sweep at a time, and hands the rotations to whoever holds the vectors.
#pragma once

#include <cuda_runtime.h>

#include "algorithms/core/quick_math.h"
#include "algorithms/steps/bidiagonal.h"

namespace jaxkernels::tuned {

// A diagonal entry, and the entry that couples it to the next.
template <class R>
struct alignas(2 * sizeof(R)) Band {
  R diagonal, coupling;
};

// A sweep rotates the pairs (i, i + 1) for i in [first, last).
struct alignas(4) Span {
  int16_t first, last;

  __device__ bool Empty() const { return first >= last; }
};

// Entries this small count as zero, which keeps the squares of all others normal.
template <class R>
inline constexpr R kNegligible = sizeof(R) == 4 ? 0x1p-50 : 0x1p-400;
inline constexpr int kMostSweepsAValue = 30;
// A singular value that takes more sweeps than this gets Wilkinson's shift, which costs more.
inline constexpr int kMostQuickShifts = 5;

// The rotation that takes (f, g) to (length, 0). If both are far below negligible it drops g.
template <class R>
__device__ __forceinline__ Rotation<R> Annihilate(R f, R g, R& length) {
  const R squares = g * g + f * f, inverse = QuickInverseRoot(squares);
  const bool normal = squares > Limits<R>::kMin * 16;
  length = normal ? squares * inverse : f;
  return {normal ? f * inverse : R{1}, normal ? g * inverse : R{0}};
}

// Wilkinson's shift. The eigenvalues converge at the bottom, and end up on the diagonal.
template <class R>
class TridiagonalIteration {
 public:
  static constexpr int kSides = 1;

  __device__ TridiagonalIteration(Band<R>* band, int n)
      : band_(band), first_(n - 1), last_(n - 1), sweeps_left_(kMostSweepsAValue * n) {}

  __device__ bool Converged() const { return last_ <= 0; }

  // Calls record(side, i, rotation) for each rotation. Once finished, returns an empty span.
  template <class Record>
  __device__ __forceinline__ Span Sweep(Record&& record) {
    while (last_ > 0 && Splits(last_ - 1)) --last_;
    if (last_ <= 0 || sweeps_left_ == 0) return {};
    --sweeps_left_;
    if (first_ >= last_) {
      first_ = last_ - 1;
      while (first_ > 0 && !Splits(first_ - 1)) --first_;
    }
    const int first = first_, last = last_;

    const R bottom = band_[last].diagonal, corner = band_[last - 1].coupling;
    const R half_gap = (band_[last - 1].diagonal - bottom) * R{0.5};
    const R offset =
        corner * corner *
        QuickReciprocal(Abs(half_gap) + QuickRoot(half_gap * half_gap + corner * corner));
    Band<R> here = band_[first], next = band_[first + 1];
    R pivot = here.diagonal - bottom + TimesSignOf(offset, half_gap);
    R correction = 0, above = 0;
    Rotation<R> rotation{1, 1};
#pragma unroll 2
    for (int i = first; i < last; ++i) {
      const Band<R> after = band_[i + 2];  // Early, to stay off the critical path.
      const R bulge = rotation.s * here.coupling, coupling = rotation.c * here.coupling;
      const R diagonal = here.diagonal - correction;
      R length;
      rotation = Annihilate(pivot, bulge, length);
      const R mixed = (next.diagonal - diagonal) * rotation.s + 2 * coupling * rotation.c;
      pivot = rotation.c * mixed - coupling;
      correction = rotation.s * mixed;
      record(0, i, rotation);

      const R finished = diagonal + correction;
      const bool splits = Negligible(length, above, finished);
      if (i > first) band_[i - 1] = {above, splits ? R{0} : length};
      if (splits) first_ = i;
      above = finished;
      here = next;
      next = after;
    }
    band_[last - 1] = {above, pivot};
    band_[last].diagonal = here.diagonal - correction;
    return {static_cast<int16_t>(first), static_cast<int16_t>(last)};
  }

 private:
  static __device__ bool Negligible(R coupling, R above, R below) {
    return Abs(coupling) <= (Abs(above) + Abs(below)) * (Limits<R>::kEpsilon / 2) + kNegligible<R>;
  }

  __device__ bool Splits(int i) {
    if (!Negligible(band_[i].coupling, band_[i].diagonal, band_[i + 1].diagonal)) return false;
    band_[i].coupling = 0;
    return true;
  }

  Band<R>* band_;  // Has one spare entry at the end.
  int first_, last_, sweeps_left_;
};

// Golub and Kahan's iteration on an upper bidiagonal matrix, with Demmel and Kahan's zero-shift
// sweep where it is close to singular. Side 0 is the left. The diagonal ends up as the singular
// values, with either sign.
template <class R>
class BidiagonalIteration {
 public:
  static constexpr int kSides = 2;

  __device__ BidiagonalIteration(Band<R>* band, int n)
      : band_(band), last_(n - 1), sweeps_left_(kMostSweepsAValue * n) {}

  __device__ bool Converged() const { return last_ <= 0; }

  template <class Record>
  __device__ __forceinline__ Span Sweep(Record&& record) {
    for (; last_ > 0 && Negligible(band_[last_ - 1], band_[last_].diagonal); --last_) tries_ = 0;
    ++tries_;
    if (last_ <= 0 || sweeps_left_ == 0) return {};
    --sweeps_left_;

    int first = last_;
    R below = band_[first].diagonal, least = Abs(below), most = least;
    for (; first > 0; --first) {
      const Band<R> above = band_[first - 1];
      if (Negligible(above, below)) {
        band_[first - 1].coupling = 0;
        break;
      }
      below = above.diagonal;
      least = Min(least, Abs(below));
      most = Max(most, Max(Abs(below), Abs(above.coupling)));
    }
    if (least <= most * Limits<R>::kEpsilon + kNegligible<R>) {
      ZeroShiftSweep(first, record);
    } else {
      ShiftedSweep(first, record);
    }
    return {static_cast<int16_t>(first), static_cast<int16_t>(last_)};
  }

 private:
  static __device__ bool Negligible(Band<R> above, R below) {
    return Abs(above.coupling) <=
           (Abs(above.diagonal) + Abs(below)) * (2 * Limits<R>::kEpsilon) + kNegligible<R>;
  }

  template <class Record>
  __device__ __forceinline__ void ShiftedSweep(int first, Record&& record) {
    // The smaller singular value of the last two rows.
    const R upper = Abs(band_[last_ - 1].diagonal), lower = Abs(band_[last_].diagonal);
    const R corner = AbsSquared(band_[last_ - 1].coupling);
    const R twice_larger = QuickRoot(AbsSquared(upper + lower) + corner) +
                           QuickRoot(AbsSquared(upper - lower) + corner);
    const R shift = 2 * upper * lower * QuickReciprocal(twice_larger);

    Band<R> here = band_[first], next = band_[first + 1];
    const R top = Abs(here.diagonal);
    R pivot = TimesSignOf((top - shift) * (1 + shift * QuickReciprocal(top)), here.diagonal);
    R bulge = here.coupling, above = 0;
    // That shift can stay midway between two squared values. Wilkinson's always converges.
    if (tries_ > kMostQuickShifts) {
      ActiveBlock<R> block{};
      block.top_d = here.diagonal;
      block.top_e = here.coupling;
      block.bottom_d0 = band_[last_ - 1].diagonal;
      block.bottom_e = band_[last_ - 1].coupling;
      block.bottom_d1 = band_[last_].diagonal;
      ShiftedFirstColumn(block, pivot, bulge);
    }
    JK_ROLLED
    for (int i = first; i < last_; ++i) {
      const Band<R> after = band_[i + 2];
      R length;
      const Rotation<R> right = Annihilate(pivot, bulge, length);
      if (i > first) band_[i - 1] = {above, length};
      right.Apply(here.diagonal, here.coupling);
      const Rotation<R> left = Annihilate(here.diagonal, right.s * next.diagonal, above);
      pivot = here.coupling;
      here.diagonal = right.c * next.diagonal;
      left.Apply(pivot, here.diagonal);
      bulge = left.s * next.coupling;
      here.coupling = left.c * next.coupling;
      next = after;
      record(0, i, left);
      record(1, i, right);
    }
    band_[last_ - 1] = {above, pivot};
    band_[last_].diagonal = here.diagonal;
  }

  // Has no subtraction, so a zero on the diagonal deflates at once.
  template <class Record>
  __device__ __forceinline__ void ZeroShiftSweep(int first, Record&& record) {
    const auto diagonal_at = [&](int i) {
      return Abs(band_[i].diagonal) <= kNegligible<R> ? R{0} : band_[i].diagonal;
    };
    Rotation<R> left{1, 0}, right{1, 0};
    R diagonal = diagonal_at(first);
    JK_ROLLED
    for (int i = first; i < last_; ++i) {
      R length;
      right = Annihilate(diagonal * right.c, band_[i].coupling, length);
      if (i > first) band_[i - 1].coupling = left.s * length;
      diagonal = diagonal_at(i + 1);
      left = Annihilate(left.c * length, diagonal * right.s, band_[i].diagonal);
      record(0, i, left);
      record(1, i, right);
    }
    band_[last_ - 1].coupling = diagonal * right.c * left.s;
    band_[last_].diagonal = diagonal * right.c * left.c;
  }

  Band<R>* band_;  // Has one spare entry at the end.
  int last_, sweeps_left_, tries_ = 0;
};

}  // namespace jaxkernels::tuned
