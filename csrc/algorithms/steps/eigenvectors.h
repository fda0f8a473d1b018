// Eigenvalues and eigenvectors from a Schur form in the working range. Each thread takes whole
// vectors, and keeps them below the form's diagonal while it solves for them.
#pragma once

#include "algorithms/steps/balancing.h"
#include "algorithms/steps/hessenberg.h"
#include "algorithms/steps/schur_block.h"

namespace jaxkernels::inline JK_ISA {

// a = d z t z^H d^-1, where d holds the balancing factors.
template <class T>
struct BalancedSchurForm {
  int n;
  Matrix<T> t, z;
  // For a real form, entry i is t(i, i - 1), whose own place the vectors take. Entries 0 and n are
  // zero.
  Matrix<T> below;
  const IndexBalance<RealOf<T>>* indices;

  template <class Team>
  JK_INLINE void FillBelow(const Team& team) const {
    if constexpr (!kIsComplex<T>) {
      ForEach(team, 0, n + 1,
              [&](int i) JK_LAMBDA { below[i] = i > 0 && i < n ? t(i, i - 1) : T{}; });
    }
  }

  // A pair has its positive imaginary part first.
  JK_INLINE Complex<RealOf<T>> Eigenvalue(int k) const {
    if constexpr (kIsComplex<T>) {
      return t(k, k);
    } else {
      const Mask<T> second = below[k] != T{};
      const T b = Select(second, t(Max(k - 1, 0), k), t(k, Min(k + 1, n - 1)));
      return {t(k, k), NegatedWhere(second, Sqrt(Abs(b)) * Sqrt(Abs(below[k] + below[k + 1])))};
    }
  }
};

// The eigenvector of t for the diagonal block that starts in row k, in the lanes where one does.
// Its entries before k lie in row k of t, and for a real form's pair their imaginary parts in row
// k + 1. The largest stays between 1 and 2^16, and no divisor is below NegligibleEntry, so no step
// can overflow.
template <class T>
class TriangularEigenvector {
  using V = RealOf<T>;
  using C = Complex<V>;

 public:
  JK_INLINE TriangularEigenvector(const BalancedSchurForm<T>& form, int k)
      : t_(form.t), below_(form.below), k_(k), pair_(Below(k + 1) != V{}) {
    second_ = Any<V>(pair_) ? k + 1 : k;
    value_ = AsComplex(t_(k, k));
    if (second_ > k) {
      const V b = Re(t_(k, k + 1)), b_root = Sqrt(Abs(b)), c_root = Sqrt(Abs(Below(k + 1)));
      const V scale = UnitScale(Max(b_root, c_root));
      value_.im = b_root * c_root;
      head_ = Select(pair_, b_root * scale, head_);
      next_ = NegatedWhere(b < V{}, c_root * scale);
    }
    least_pivot_ =
        Max(Abs1(value_) * Splat<V>(Limits<ScalarOf<T>>::kEpsilon), NegligibleEntry<V>());
  }

  // Whether some lane has a pair, whose second vector is the conjugate of this one.
  JK_INLINE bool HasPair() const { return second_ > k_; }
  JK_INLINE Mask<V> pair() const { return pair_; }

  JK_INLINE void Substitute() {
    C waiting{};  // The rest of a block's lower row, until its upper row is reached.
    JK_ROLLED
    for (int i = k_ - 1; i >= 0; --i) {
      C rest, pivot = value_ - AsComplex(t_(i, i));
      RowProducts(t_.From(i, 0), Fixed<1>{}, i + 1, &rest);
      if (const Mask<V> upper = Below(i + 1) != V{}; i + 1 < k_ && Any<V>(upper)) {
        EliminateLowerRow(i, upper, pivot, rest, waiting);
      }
      waiting = rest;
      const Mask<V> lower = Below(i) != V{};
      C entry = Select(lower, C{}, rest * Inverse(pivot));
      SetEntry(i, entry * ShrinkFor(entry, i + 1));
    }
  }

  JK_INLINE void Conjugate() {
    for (int j = 0; j < k_; ++j) SetEntry(j, Conj(Entry(j)));
  }

  // The first rows of `a` times this vector, from its entry `first` on.
  template <int kRows>
  JK_INLINE void RowProducts(Matrix<T> a, Fixed<kRows> rows, int first, C* products) const {
    C sums[kRows];
    For(0, rows, [&](int i) JK_LAMBDA {
      sums[i] = AsComplex(a(i, k_) * head_);
      if constexpr (!kIsComplex<T>) sums[i].im = a(i, second_) * next_;
    });
    for (int j = k_ - 1; j >= first; --j) {
      C entry = Entry(j);
      For(0, rows, [&](int i) JK_LAMBDA {
        if constexpr (kIsComplex<T>) {
          sums[i] = PlusProduct(sums[i], entry, a(i, j));
        } else {
          sums[i] = sums[i] + entry * a(i, j);
        }
      });
    }
    For(0, rows, [&](int i) JK_LAMBDA {
      products[i] = {sums[i].re, kIsComplex<T> ? sums[i].im : Select(pair_, sums[i].im, V{})};
    });
  }

 private:
  JK_INLINE V Below(int i) const { return kIsComplex<T> ? V{} : Re(below_[i]); }

  // In a real form's lanes without a pair, the imaginary part is meaningless.
  JK_INLINE C Entry(int j) const {
    return {Re(t_(k_, j)), kIsComplex<T> ? Im(t_(k_, j)) : Re(t_(second_, j))};
  }
  JK_INLINE void SetEntry(int j, C entry) const {
    if constexpr (!kIsComplex<T>) t_(second_, j) = entry.im;
    t_(k_, j) = FromParts<T>(entry.re, entry.im);
  }

  JK_INLINE C Inverse(C pivot) const {
    pivot = Select(Abs1(pivot) < least_pivot_, C{least_pivot_, V{}}, pivot);
    return Conj(pivot) * QuickReciprocal(AbsSquared(pivot));
  }

  // Where a new entry is large, scales those from `first` on to match. Returns the factor.
  JK_INLINE V ShrinkFor(C entry, int first) {
    const Mask<V> large = AbsMax(entry) > Splat<V>(0x1p16);
    if (!Any<V>(large)) return Splat<V>(1);
    const V scale = Select(large, UnitScale(AbsMax(entry)), Splat<V>(1));
    head_ *= scale;
    next_ *= scale;
    JK_ROLLED
    for (int j = first; j < k_; ++j) SetEntry(j, Entry(j) * scale);
    return scale;
  }

  // Finds entry i + 1 of the lanes with a block in rows i and i + 1, by elimination with partial
  // pivoting, and leaves them an equation for entry i. The block's diagonal entries are equal.
  JK_INLINE void EliminateLowerRow(int i, Mask<V> block, C& pivot, C& rest, C lower_rest) {
    C right = -AsComplex(t_(i, i + 1)), corner{-Below(i + 1), V{}}, lower_pivot = pivot;
    const Mask<V> exchange = Abs1(corner) > Abs1(pivot);
    SwapWhere(exchange, pivot, corner);
    SwapWhere(exchange, right, lower_pivot);
    SwapWhere(exchange, rest, lower_rest);
    C multiplier = corner * Inverse(pivot);
    C entry = MinusProduct(lower_rest, multiplier, rest) *
              Inverse(MinusProduct(lower_pivot, multiplier, right));
    entry = Select(block, entry, C{});
    const V scale = ShrinkFor(entry, i + 2);
    entry = entry * scale;
    SetEntry(i + 1, Select(block, entry, Entry(i + 1)));
    rest = Select(block, MinusProduct(rest * scale, right, entry), rest);
  }

  Matrix<T> t_, below_;
  int k_, second_;
  Mask<V> pair_;
  V head_ = Splat<V>(1), next_{};  // Entry k, which is real, and entry k + 1, which is imaginary.
  V least_pivot_;
  C value_;
};

// Finds, in one pass over a vector, how to give it unit length and a real, positive largest entry.
template <class V>
class Normalizer {
  using C = Complex<V>;
  using Row = LaneIndex<V>;

 public:
  JK_INLINE void Include(C entry, int i) {
    const V grown = Max(unit_, PowerOfTwoBelow(AbsMax(entry))), scale = InversePowerOfTwo(grown);
    const V shrink = AbsSquared(unit_ * scale), square = AbsSquared(entry * scale);
    const Mask<V> higher = square > peak_square_ * shrink;
    unit_ = grown;
    squares_ = squares_ * shrink + square;
    peak_square_ = Max(square, peak_square_ * shrink);
    peak_ = Select(higher, entry, peak_);
    peak_row_ = Select(higher, Splat<Row>(i), peak_row_);
  }

  JK_INLINE void Finish() {
    const V length = Sqrt(squares_ * peak_square_);
    C peak = peak_ * InversePowerOfTwo(unit_);
    factor_ = {peak.re / length, -peak.im / length};
  }

  // Adding zero gives all zeros one sign.
  JK_INLINE C Normalized(C entry, int i) const {
    entry = entry * InversePowerOfTwo(unit_) * factor_;
    return C{entry.re, Select(Splat<Row>(i) == peak_row_, V{}, entry.im)} + C{};
  }

 private:
  V unit_ = Splat<V>(Limits<LaneScalar<V>>::kMin), squares_{}, peak_square_{};  // In units.
  C peak_{}, factor_{};
  Row peak_row_{};
};

// Writes the left or right eigenvectors of `a` to the columns of `vectors`.
template <class Team, class T>
JK_OUTLINE void FindEigenvectors(const Team& team, BalancedSchurForm<T> form, bool left,
                                 Matrix<Complex<RealOf<T>>> vectors) {
  using V = RealOf<T>;
  using C = Complex<V>;
  const int n = form.n;
  if (left) {
    // They are the conjugates of the transpose's right vectors, and that is upper triangular again
    // once its rows and columns are reversed. For a pair, reversing is conjugating.
    form.t = form.t.Transposed().Reversed(n);
    form.z = form.z.ColumnsReversed(n);
    form.below = form.below.ColumnsReversed(n + 1);
    vectors = vectors.ColumnsReversed(n);
  }
  ForEach(team, 0, n, [&](int k) JK_LAMBDA {
    const Mask<V> starts = kIsComplex<T> ? V{} == V{} : Re(form.below[k]) == V{};
    if (!Any<V>(starts)) return;
    TriangularEigenvector<T> x(form, k);
    x.Substitute();
    if (kIsComplex<T> && left) x.Conjugate();

    Normalizer<V> normalizer;
    ShareBlocksOfRows(SerialTeam{}, n, [&](int first, auto count) JK_LAMBDA {
      C products[count.value];
      x.RowProducts(form.z.From(first, 0), count, 0, products);
      For(0, count, [&](int row) JK_LAMBDA {
        const int i = first + row;
        const V factor = form.indices[i].factor;
        C entry = products[row] * (left ? InversePowerOfTwo(factor) : factor);
        normalizer.Include(entry, i);
        vectors(i, k) = Select(starts, entry, vectors(i, k));
      });
    });
    normalizer.Finish();
    for (int i = 0; i < n; ++i) {
      C entry = Select(starts, normalizer.Normalized(vectors(i, k), i), vectors(i, k));
      vectors(i, k) = entry;
      if (x.HasPair()) vectors(i, k + 1) = Conj(entry) + C{};
    }
  });
}

// Whether eigenvectors of `a` are as good as a backward stable method makes them. Multiplied by
// `scale`, its eigenvalues are `unit` times the form's.
template <class Team, class T, class V = RealOf<T>>
JK_OUTLINE Mask<V> ResidualsAreSmall(const Team& team, const BalancedSchurForm<T>& form, V unit,
                                     Matrix<T> a, V scale, bool left, Matrix<Complex<V>> vectors) {
  const int n = form.n;
  const auto op = [&](auto x) JK_LAMBDA { return left ? Conj(x) : x; };
  const V allowed = AbsSquared(Splat<V>(kEigResidualLimit * Limits<ScalarOf<T>>::kEpsilon * n));
  a = a.TransposedIf(left);
  const V excess = Sum(team, 0, n, [&](int k) JK_LAMBDA {
    Complex<V> value = op(form.Eigenvalue(k)) * unit;
    V sum{};
    JK_ROLLED
    for (int i = 0; i < n; ++i) {
      Complex<V> residual = value * vectors(i, k);
      JK_ROLLED
      for (int j = 0; j < n; ++j) residual = residual - vectors(j, k) * (op(a(i, j)) * scale);
      sum += AbsSquared(residual) - allowed * AbsSquared(a(i, k) * scale);
    }
    return sum;
  });
  return excess <= V{};
}

}  // namespace jaxkernels::inline JK_ISA
