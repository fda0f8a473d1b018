// The implicit QR iteration, from Hessenberg to Schur form: double shifts for a real matrix, single
// shifts for a complex one.
#pragma once

#include "algorithms/refined_shift.h"
#include "cuda/schur/slot.h"

namespace jaxkernels::schur {

// The entries that one step of a sweep reflects. A complex matrix has no use for the third.
template <class S>
struct Bulge {
  S first, second, third;
};

// I - tau v v^H with v = (1, second, third), which takes a bulge to (beta, 0, 0). Letting beta be
// complex makes tau real, which is cheaper to apply.
template <class S>
struct BulgeReflector {
  using R = RealOf<S>;
  S second, third, beta;
  R tau;
  bool has_third;

  __device__ BulgeReflector(const Bulge<S>& bulge, bool three_entries) : has_third(three_entries) {
    const auto tail_squares = [](S x, S y) {
      return kIsComplex<S> ? AbsSquared(x) : AbsSquared(x) + AbsSquared(y);
    };
    const R tail_max = Max(AbsMax(bulge.second), AbsMax(bulge.third));
    const R unit = PowerOfTwoBelow(Max(AbsMax(bulge.first), tail_max));
    const R scale = InversePowerOfTwo(unit);
    const S x0 = bulge.first * scale, x1 = bulge.second * scale, x2 = bulge.third * scale;
    const R head_square = AbsSquared(x0), norm = Sqrt(head_square + tail_squares(x1, x2));
    R head_size = Abs1(x0);
    S phase = FromParts<S>(TimesSignOf(R(1), Re(x0)));
    if (kIsComplex<S> && head_square >= Limits<R>::kMin) {
      head_size = Sqrt(head_square);
      phase = x0 * (1 / head_size);
    }
    const bool identity = tail_max == 0;
    const S factor = Conj(phase) * (1 / (identity ? 1 : head_size + norm));
    second = x1 * factor;
    third = x2 * factor;
    tau = (identity ? 0 : 2) * (1 / (1 + tail_squares(second, third)));
    beta = identity ? bulge.first : phase * (-norm * unit);
  }

  __device__ BulgeReflector Conjugate() const {
    BulgeReflector result = *this;
    result.second = Conj(second);
    return result;
  }

  // Multiplies the row vector that starts at `x` by the reflector.
  __device__ void Apply(S* x, int stride) const {
    const S x0 = x[0], x1 = x[stride], x2 = has_third ? x[2 * stride] : S{};
    S product = PlusProduct(x0, x1, second);
    if constexpr (!kIsComplex<S>) product += x2 * third;
    product = product * tau;
    x[0] = x0 - product;
    x[stride] = MinusProduct(x1, product, Conj(second));
    if (has_third) x[2 * stride] = MinusProduct(x2, product, third);
  }
};

template <class Crew, class S>
class QrIteration {
  using R = RealOf<S>;
  // In sweeps since an eigenvalue last converged.
  static constexpr int kExceptionalEvery = 10, kPatience = 24, kMostSweeps = 300;

 public:
  // Without `whole_form`, only the diagonal blocks come out right.
  __device__ QrIteration(const Slot<S>& slot, bool whole_form)
      : slot_(slot), h_(slot.h), whole_form_(whole_form) {}

  // Returns whether it converged. `largest` is the size of the matrix's largest entries.
  __device__ __forceinline__ bool Run(R largest) {
    int sweeps = 0;
    for (last_ = slot_.n - 1; last_ > 0;) {
      // The strict test keeps small eigenvalues accurate, but backward stability asks for less.
      Deflate(sweeps < kPatience ? 0 : largest * StalledTolerance(R(sweeps)));
      if (last_ - first_ < (kIsComplex<S> ? 1 : 2)) {
        if constexpr (!kIsComplex<S>) {
          if (first_ < last_) Standardize();
        }
        last_ = first_ - 1;
        sweeps = 0;
      } else if (++sweeps > kMostSweeps) {
        return false;
      } else {
        Sweep(FirstBulge(Shift(sweeps)));
      }
    }
    Crew::Sync();
    return true;
  }

 private:
  __device__ int TopRow() const { return whole_form_ ? 0 : first_; }
  __device__ int ColumnsEnd() const { return whole_form_ ? slot_.n : last_ + 1; }
  __device__ DiagonalBlock<S> BlockEndingAt(int k) const {
    return {h_(k - 1, k - 1), h_(k - 1, k), h_(k, k - 1), h_(k, k)};
  }

  // Finds the first row of the unreduced block that ends at `last_`, and cuts the block off.
  __device__ __forceinline__ void Deflate(R floor) {
    int k = last_ - Crew::Rank();
    while (k > 0 && Abs1(h_(k, k - 1)) > floor && !BlockDeflates(BlockEndingAt(k))) {
      k -= Crew::Size();
    }
    first_ = Crew::Reduce(Max(k, 0), Larger{});
    if (first_ > 0 && Crew::Rank() == 0) h_(first_, first_ - 1) = S{};
  }

  __device__ __forceinline__ void Standardize() {
    DiagonalBlock<R> block = BlockEndingAt(last_);
    const Rotation<R> rotation = StandardizeBlock(block);
    Crew::Sync();
    if (Crew::Rank() == 0) {
      h_(first_, first_) = block.a;
      h_(first_, last_) = block.b;
      h_(last_, first_) = block.c;
      h_(last_, last_) = block.d;
    }
    Share<Crew>(last_ + 1, ColumnsEnd(),
                [&](int j) { rotation.Apply(h_(first_, j), h_(last_, j)); });
    Share<Crew>(TopRow(), first_, [&](int i) { rotation.Apply(h_(i, first_), h_(i, last_)); });
    ShareFromLast<Crew>(0, slot_.VectorRows(),
                        [&](int i) { rotation.Apply(slot_.z(i, first_), slot_.z(i, last_)); });
    Crew::Sync();
  }

  __device__ __forceinline__ auto Shift(int sweeps) const {
    auto shift = ShiftOfBlock(BlockEndingAt(last_));
    if (sweeps < kExceptionalEvery) return shift;
    if (sweeps % kExceptionalEvery != 0) {
      if constexpr (!kIsComplex<S>) {
        if (last_ - first_ >= 3) shift = RefinedShift(TrailingBlocksAt(h_, last_), R(sweeps));
      }
      return shift;
    }
    // Break a cycle with a point near either end of the block in turn.
    const bool top = sweeps % (2 * kExceptionalEvery) == 0;
    const int k = top ? first_ + 1 : last_;
    R radius = Abs1(h_(k, k - 1));
    if (last_ - first_ > 1) radius += Abs1(top ? h_(k + 1, k) : h_(k - 1, k - 2));
    const S corner = top ? h_(first_, first_) : h_(last_, last_);
    shift.re = Re(corner) + R(0.75) * radius;
    if constexpr (kIsComplex<S>) {
      shift.im = Im(corner) + R(0.66) * radius;
    } else {
      shift.im_squared = AbsSquared(R(0.66) * radius);
    }
    return shift;
  }

  // The first column of the shifted block.
  __device__ __forceinline__ Bulge<S> FirstBulge(Complex<R> shift) const {
    return {h_(first_, first_) - shift, h_(first_ + 1, first_), S{}};
  }

  // The first column of the product of the two shifted blocks.
  __device__ __forceinline__ Bulge<S> FirstBulge(ShiftPair<R> shift) const {
    const auto [a, b, c, d] = BlockEndingAt(first_ + 1);
    const R offset = a - shift.re;
    return {offset * offset + shift.im_squared + c * b, c * (offset + (d - shift.re)),
            c * h_(first_ + 2, first_ + 1)};
  }

  __device__ __forceinline__ void Sweep(Bulge<S> bulge) {
    Crew::Sync();
    for (int k = first_; k < last_; ++k) {
      const bool has_third = !kIsComplex<S> && k + 1 < last_;
      if (k > first_) bulge = {h_(k, k - 1), h_(k + 1, k - 1), has_third ? h_(k + 2, k - 1) : S{}};
      const BulgeReflector<S> reflector(bulge, has_third), conjugate = reflector.Conjugate();
      Share<Crew>(k, ColumnsEnd(), [&](int j) { conjugate.Apply(&h_(k, j), h_.row_stride); });
      ShareFromLast<Crew>(0, slot_.VectorRows(),
                          [&](int i) { reflector.Apply(&slot_.z(i, k), slot_.z.column_stride); });
      Crew::Sync();
      const int bottom = Min(k + (kIsComplex<S> ? 2 : 3), last_);
      Share<Crew>(TopRow(), bottom + 1, [&](int i) { reflector.Apply(&h_(i, k), 1); });
      if (k > first_ && Crew::Rank() == Crew::Size() - 1) {
        h_(k, k - 1) = reflector.beta;
        h_(k + 1, k - 1) = S{};
        if (has_third) h_(k + 2, k - 1) = S{};
      }
      Crew::Sync();
    }
  }

  const Slot<S>& slot_;
  const SmallMatrix<S> h_;
  const bool whole_form_;
  int first_ = 0, last_ = 0;  // The rows of the block in hand.
};

}  // namespace jaxkernels::schur
