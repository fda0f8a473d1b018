// Eigenvectors from the Schur form, one to a thread.
#pragma once

#include "cuda/schur/slot.h"

namespace jaxkernels::schur {

// Of the upper eigenvalue of a standard 2 by 2 block with b and c off its diagonal.
template <class R>
__device__ __forceinline__ R ImaginaryPart(R b, R c) {
  return Sqrt(Abs(b)) * Sqrt(Abs(c));
}

// The Schur form as one side sees it. Left vectors are the conjugates of the right vectors of the
// transpose, which is upper triangular again once its rows and columns are reversed.
template <class S>
struct Side {
  int n;
  bool left;
  SmallMatrix<S> t, z;
  const RealOf<S>*subdiagonal, *scales;

  __device__ Side(const Slot<S>& slot, bool is_left)
      : n(slot.n),
        left(is_left),
        t(slot.h),
        z(slot.z),
        subdiagonal(slot.subdiagonal),
        scales(slot.scales) {
    if (!left) return;
    t = {&slot.h(n - 1, n - 1), -1, -slot.h.row_stride};
    z = {&slot.z(0, n - 1), 1, -slot.z.column_stride};
  }

  // t(i, i - 1), whose own place the vectors take. It is zero except within a 2 by 2 block.
  __device__ RealOf<S> Below(int i) const {
    return kIsComplex<S> ? 0 : subdiagonal[left ? n - i : i];
  }
};

// The eigenvector for the diagonal block that starts at row k. Its entries before k are kept in
// row k, left of the diagonal; for a real matrix's conjugate pair, the imaginary parts in row k
// + 1.
template <class S>
class Eigenvector {
  using R = RealOf<S>;
  using C = Complex<R>;

 public:
  __device__ Eigenvector(const Side<S>& side, int k)
      : side_(side), t_(side.t), k_(k), pair_(side.Below(k + 1) != 0), known_(k) {
    value_ = AsComplex(t_(k, k));
    if (pair_) {
      const R b = Re(t_(k, k + 1)), c = side.Below(k + 1);
      value_.im = ImaginaryPart(b, c);
      const R ratio = Abs(b) >= Abs(c) ? value_.im / b : -value_.im / c;
      head_ = Abs(b) >= Abs(c) ? 1 : ratio;
      next_ = Abs(b) >= Abs(c) ? ratio : 1;
    }
    least_pivot_ = Max(Limits<R>::kEpsilon * Abs1(value_), Limits<R>::kMin / Limits<R>::kEpsilon);
  }

  __device__ __forceinline__ void Substitute() {
    while (known_ > 0) {
      const int i = known_ - 1;
      C pivot = AsComplex(t_(i, i)) - value_, rest = -RowProduct(t_, i, false);
      if (side_.Below(i) == 0) {
        Prepend(rest, pivot);
        continue;
      }
      // Eliminate within a 2 by 2 block, whose diagonal entries are equal.
      C top_pivot = pivot, top_right = AsComplex(t_(i - 1, i)), corner{side_.Below(i), 0};
      C top_rest = -RowProduct(t_, i - 1, false);
      if (Abs1(corner) > Abs1(top_pivot)) {
        Exchange(top_pivot, corner);
        Exchange(top_right, pivot);
        Exchange(top_rest, rest);
      }
      const C multiplier = Divisor<C>(top_pivot).Divide(corner);
      const R shrink = Prepend(MinusProduct(rest, multiplier, top_rest),
                               MinusProduct(pivot, multiplier, top_right));
      Prepend(MinusProduct(top_rest * shrink, top_right, Entry(i)), top_pivot);
    }
  }

  // Writes the input's vector, with unit length and its largest entry real, and any conjugate.
  template <bool kRecompute>
  __device__ __forceinline__ void Store(SmallMatrix<C> out) const {
    const int n = side_.n, column = side_.left ? n - 1 - k_ - pair_ : k_;
    const auto compute = [&](int i) {
      const R scale = side_.scales[i];
      const C entry = RowProduct(side_.z, i, side_.left);
      return side_.left ? Conj(entry) * InversePowerOfTwo(scale) : entry * scale;
    };
    R unit = Limits<R>::kMin, squares = 0, peak_square = 0;  // The squares are in units.
    C peak{};
    int peak_row = 0;
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      const C entry = compute(i);
      if (!kRecompute) out(i, column) = entry;
      const R grown = Max(unit, PowerOfTwoBelow(AbsMax(entry))), scale = InversePowerOfTwo(grown);
      const R shrink = AbsSquared(unit * scale), square = AbsSquared(entry * scale);
      unit = grown;
      squares = squares * shrink + square;
      peak_square *= shrink;
      if (square > peak_square) {
        peak_square = square;
        peak = entry;
        peak_row = i;
      }
    }
    const R scale = InversePowerOfTwo(unit);
    const C factor = Conj(peak * scale) * (1 / Sqrt(squares * peak_square));
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      C entry = (kRecompute ? compute(i) : out(i, column)) * scale * factor;
      if (i == peak_row || !(kIsComplex<S> || pair_)) entry.im = 0;
      out(i, column) = entry;
      if (pair_) out(i, column + 1) = Conj(entry);
    }
  }

 private:
  static __device__ C AsComplex(S x) { return {Re(x), Im(x)}; }

  __device__ C Entry(int j) const {
    return {Re(t_(k_, j)), pair_ ? Re(t_(k_ + 1, j)) : Im(t_(k_, j))};
  }
  __device__ void SetEntry(int j, C x) const {
    t_(k_, j) = FromParts<S>(x.re, x.im);
    if (pair_) t_(k_ + 1, j) = FromParts<S>(x.im);
  }

  // Row `i` of `a`, or its conjugate, times the entries found so far.
  __device__ __forceinline__ C RowProduct(SmallMatrix<S> a, int i, bool conjugate) const {
    const auto at = [&](int j) { return conjugate ? Conj(a(i, j)) : a(i, j); };
    C sum = AsComplex(at(k_) * head_);
    if (pair_) sum.im = Re(a(i, k_ + 1)) * next_;
#pragma unroll 2
    for (int j = k_ - 1; j >= known_; --j) {
      if constexpr (kIsComplex<S>) {
        sum = PlusProduct(sum, Entry(j), at(j));
      } else {
        sum = sum + Entry(j) * at(j);
      }
    }
    return sum;
  }

  // Makes numerator / pivot the next entry. If that would be large, the whole vector shrinks by
  // the factor returned, so nothing can overflow.
  __device__ __forceinline__ R Prepend(C numerator, C pivot) {
    constexpr R kMostEntry = 256;
    if (Abs1(pivot) < least_pivot_) pivot = {least_pivot_, 0};
    R shrink = 1;
    if (AbsMax(numerator) > kMostEntry * AbsMax(pivot)) {
      const R down = UnitScale(AbsMax(numerator)), up = PowerOfTwoBelow(AbsMax(pivot));
      shrink = down * up;
      numerator = numerator * down * up;
      head_ *= shrink;
      next_ *= shrink;
#pragma unroll 1
      for (int j = known_; j < k_; ++j) SetEntry(j, Entry(j) * shrink);
    }
    SetEntry(--known_, Divisor<C>(pivot).Divide(numerator));
    return shrink;
  }

  const Side<S>& side_;
  const SmallMatrix<S> t_;
  const int k_;
  const bool pair_;
  int known_;              // The first entry found so far.
  R head_ = 1, next_ = 0;  // Entry k, which is real, and a pair's entry k + 1, which is imaginary.
  C value_;
  R least_pivot_;
};

// Needs the slot's `subdiagonal`, and overwrites the matrix below its diagonal.
template <class Crew, class S>
__device__ __forceinline__ void StoreEigenvectors(const Slot<S>& slot, bool left,
                                                  Complex<RealOf<S>>* out) {
  const Side<S> side(slot, left);
  Share<Crew>(0, slot.n, [&](int k) {
    if (side.Below(k) != 0) return;
    Eigenvector<S> vector(side, k);
    vector.Substitute();
    // A lone thread's global accesses are scattered, and cost more than a second product.
    vector.template Store<Crew::kAlone>({out, slot.n});
  });
  Crew::Sync();
}

// Whether the stored eigenvectors of `a`, whose entries `scale` brings into the working range, are
// as good as a backward stable method makes them.
template <class Crew, class S, class R = RealOf<S>>
__device__ __forceinline__ bool ResidualsAreSmall(SmallMatrix<const S> a, int n, R scale, bool left,
                                                  const Complex<R>* values,
                                                  const Complex<R>* vectors) {
  constexpr R kLimit = 6 * Limits<R>::kEpsilon;
  a = a.TransposedIf(left);
  R excess = 0;
  Share<Crew>(0, n, [&](int k) {
    const Complex<R> value = (left ? Conj(values[k]) : values[k]) * scale;
    R residual_squares = 0, matrix_squares = 0;
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      Complex<R> residual = value * vectors[i * n + k];
#pragma unroll 2
      for (int j = 0; j < n; ++j) {
        const S entry = (left ? Conj(a(i, j)) : a(i, j)) * scale;
        residual = residual - vectors[j * n + k] * entry;
        matrix_squares += AbsSquared(entry);
      }
      residual_squares += AbsSquared(residual);
    }
    excess = Max(excess, residual_squares - AbsSquared(kLimit * n) * matrix_squares);
  });
  return Crew::Reduce(excess, Larger{}) == 0;
}

}  // namespace jaxkernels::schur
