// The implicit QR iteration, from Hessenberg to Schur form: double shifts for a real matrix, single
// shifts for a complex one.
#pragma once

#include "cuda/schur/slot.h"
#include "cuda/schur/two_by_two.h"

namespace jaxkernels::schur {

// The entries that one step of a sweep reflects. A complex matrix has no use for the third.
template <class S>
struct Bulge {
  S first, second, third;
};

template <class S>
struct BulgeReflector {
  S tau, second, third;
  RealOf<S> beta;
  bool has_third;

  __device__ BulgeReflector(const Bulge<S>& bulge, bool three_entries) : has_third(three_entries) {
    const RealOf<S> tail_max = Max(AbsMax(bulge.second), AbsMax(bulge.third));
    const RealOf<S> scale = ReflectorScale(bulge.first, tail_max);
    RealOf<S> squares = AbsSquared(bulge.second * scale);
    if constexpr (!kIsComplex<S>) squares += AbsSquared(bulge.third * scale);
    const Reflector<S> reflector = ReflectorFromSums(bulge.first, tail_max, squares);
    tau = reflector.tau;
    beta = reflector.beta;
    second = reflector.VectorEntry(bulge.second);
    third = reflector.VectorEntry(bulge.third);
  }

  __device__ BulgeReflector Conjugate() const {
    BulgeReflector result = *this;
    result.tau = Conj(tau);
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
  static constexpr R kEpsilon = Limits<R>::kEpsilon;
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
      Deflate(sweeps < kPatience ? Limits<R>::kMin / kEpsilon : kEpsilon * largest / 2);
      if (last_ - first_ < (kIsComplex<S> ? 1 : 2)) {
        if constexpr (!kIsComplex<S>) {
          if (first_ < last_) StandardizeBlock();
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
  __device__ Block<S> BlockEndingAt(int k) const {
    return {h_(k - 1, k - 1), h_(k - 1, k), h_(k, k - 1), h_(k, k)};
  }

  // Whether h(k, k - 1) is small beside its neighbours and, by Ahues and Tisseur's test, moves
  // the eigenvalue near h(k, k) by no more than its rounding.
  __device__ __forceinline__ bool IsNegligible(int k, R floor) const {
    const R below = Abs1(h_(k, k - 1));
    if (below <= floor) return true;
    const S upper = h_(k - 1, k - 1), lower = h_(k, k);
    R nearby = Abs1(upper) + Abs1(lower);
    if (nearby == 0) {
      if (k > 1) nearby += Abs1(h_(k - 1, k - 2));
      if (k < last_) nearby += Abs1(h_(k + 1, k));
    }
    if (below > kEpsilon * nearby) return false;
    const R above = Abs1(h_(k - 1, k)), gap = Abs1(upper - lower), value = Abs1(lower);
    const R scale = UnitScale(Max(Max(below, above), Max(gap, value)));
    return Max(below, above) * scale * Min(below, above) <=
           Max(floor, Max(gap, value) * scale * Min(gap, value) * kEpsilon);
  }

  // Finds the first row of the unreduced block that ends at `last_`, and cuts the block off.
  __device__ __forceinline__ void Deflate(R floor) {
    int k = last_ - Crew::Rank();
    while (k > 0 && !IsNegligible(k, floor)) k -= Crew::Size();
    first_ = Crew::Reduce(Max(k, 0), Larger{});
    if (first_ > 0 && Crew::Rank() == 0) h_(first_, first_ - 1) = S{};
  }

  __device__ __forceinline__ void StandardizeBlock() {
    const auto standard = Standardize(BlockEndingAt(last_));
    Crew::Sync();
    if (Crew::Rank() == 0) {
      h_(first_, first_) = standard.block.a;
      h_(first_, last_) = standard.block.b;
      h_(last_, first_) = standard.block.c;
      h_(last_, last_) = standard.block.d;
    }
    const Rotation<R> rotation = standard.rotation;
    Share<Crew>(last_ + 1, ColumnsEnd(),
                [&](int j) { rotation.Apply(h_(first_, j), h_(last_, j)); });
    Share<Crew>(TopRow(), first_, [&](int i) { rotation.Apply(h_(i, first_), h_(i, last_)); });
    ShareFromLast<Crew>(0, slot_.VectorRows(),
                        [&](int i) { rotation.Apply(slot_.z(i, first_), slot_.z(i, last_)); });
    Crew::Sync();
  }

  // A real matrix is shifted by this and by its conjugate.
  __device__ __forceinline__ Complex<R> Shift(int sweeps) const {
    if (sweeps % kExceptionalEvery != 0) return TrailingEigenvalue(BlockEndingAt(last_));
    // Break a cycle with a point near either end of the block in turn.
    const bool top = sweeps % (2 * kExceptionalEvery) == 0;
    const int k = top ? first_ + 1 : last_;
    R radius = Abs1(h_(k, k - 1));
    if (last_ - first_ > 1) radius += Abs1(top ? h_(k + 1, k) : h_(k - 1, k - 2));
    const S corner = top ? h_(first_, first_) : h_(last_, last_);
    return {Re(corner) + R(0.75) * radius, Im(corner) + R(0.66) * radius};
  }

  // A multiple of the first column of the shifted block, or of the product of two.
  __device__ __forceinline__ Bulge<S> FirstBulge(Complex<R> shift) const {
    const auto [a, b, c, d] = BlockEndingAt(first_ + 1);
    if constexpr (kIsComplex<S>) {
      return {a - shift, c, S{}};
    } else {
      const R offset = a - shift.re, scale = UnitScale(Abs(offset) + shift.im + Abs(c));
      return {offset * scale * offset + shift.im * scale * shift.im + c * scale * b,
              c * scale * (offset + (d - shift.re)), c * scale * h_(first_ + 2, first_ + 1)};
    }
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
        h_(k, k - 1) = FromParts<S>(reflector.beta);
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
