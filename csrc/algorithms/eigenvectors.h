// Eigenvalues and eigenvectors from a Schur form in the working range.
#pragma once

#include "algorithms/balancing.h"
#include "algorithms/hessenberg.h"
#include "algorithms/schur_block.h"

namespace jaxkernels::inline JK_ISA {

// The eigenvalues of a Schur form, in its order. A pair has its positive imaginary part first.
template <class T>
JK_INLINE void ReadEigenvalues(Matrix<T> t, int n, Complex<RealOf<T>>* values) {
  using V = RealOf<T>;
  V above{};
  for (int k = 0; k < n; ++k) {
    if constexpr (kIsComplex<T>) {
      values[k] = t(k, k);
    } else {
      const V below = k + 1 < n ? Sqrt(Abs(t(k, k + 1))) * Sqrt(Abs(t(k + 1, k))) : V{};
      values[k] = {t(k, k), below - above};
      above = below;
    }
  }
}

// The unitary matrix [c, i s; i s, c], which makes a standard block triangular.
template <class V>
struct PairRotation {
  V c, s;

  JK_INLINE PairRotation Inverse() const { return {c, -s}; }
  JK_INLINE void Apply(Complex<V>& x, Complex<V>& y) const {
    Complex<V> rotated{c * x.re - s * y.im, c * x.im + s * y.re};
    y = {c * y.re - s * x.im, c * y.im + s * x.re};
    x = rotated;
  }
};

// Writes the upper triangle of u = g^H t g for a real Schur form t. g is the product of the n - 1
// `rotations`, each on two adjacent indices, and the identity except at a block.
template <class V>
JK_OUTLINE void TriangularizePairs(Matrix<V> t, int n, const Complex<V>* values,
                                   Matrix<Complex<V>> u, PairRotation<V>* rotations) {
  for (int i = 0; i < n; ++i) {
    u(i, i) = values[i];
    for (int j = i + 1; j < n; ++j) u(i, j) = {t(i, j), V{}};
  }
  for (int k = 0; k + 1 < n; ++k) {
    const V b = t(k, k + 1), c = t(k + 1, k), sum = Abs(b) + Abs(c);
    const Mask<V> pair = values[k].im > V{};
    PairRotation<V> rotation{Select(pair, Sqrt(Abs(b) / sum), Splat<V>(1)),
                             Select(pair, NegatedWhere(b < V{}, Sqrt(Abs(c) / sum)), V{})};
    rotations[k] = rotation;
    if (!Any<V>(pair)) continue;
    u(k, k + 1).re += c;
    for (int j = k + 2; j < n; ++j) rotation.Inverse().Apply(u(k, j), u(k + 1, j));
    for (int i = 0; i < k; ++i) rotation.Apply(u(i, k), u(i, k + 1));
  }
}

// a = d z g u g^H z^H d^-1, with u triangular and d the balancing factors. Only a real matrix has
// the rotations g.
template <class T>
struct Triangularization {
  int n;
  Matrix<Complex<RealOf<T>>> u;
  const PairRotation<RealOf<T>>* rotations;
  Matrix<T> z;
  const IndexBalance<RealOf<T>>* indices;
};

namespace eigenvectors {

// Entries 0 to j of the eigenvector of u(j, j), in a column x. The largest is between 1 and 2^16,
// and no divisor is below NegligibleEntry, so no step can overflow.
template <class V>
JK_OUTLINE void SubstituteBack(Matrix<Complex<V>> u, int j, Matrix<Complex<V>> x) {
  using C = Complex<V>;
  const V one = Splat<V>(1);
  C value = u(j, j);
  const V least_gap =
      Max(Abs1(value) * Splat<V>(Limits<LaneScalar<V>>::kEpsilon), NegligibleEntry<V>());
  x(j, 0) = {one, V{}};
  for (int i = j - 1; i >= 0; --i) {
    C gap = value - u(i, i);
    gap = Select(Abs1(gap) < least_gap, C{least_gap, V{}}, gap);
    C inverse = Conj(gap) * (one / AbsSquared(gap)), by_re{}, by_im{};
    for (int m = j; m > i; --m) {
      by_re = by_re + x(m, 0) * u(i, m).re;
      by_im = by_im + x(m, 0) * u(i, m).im;
    }
    x(i, 0) = C{by_re.re - by_im.im, by_re.im + by_im.re} * inverse;
    const V size = AbsMax(x(i, 0));
    const Mask<V> large = size > Splat<V>(0x1p16);
    if (!Any<V>(large)) continue;
    const V scale = Select(large, UnitScale(size), one);
    for (int m = i; m <= j; ++m) x(m, 0) = x(m, 0) * scale;
  }
}

// x = g x for entries [first, stop). Where the eigenvalue is `real`, both parts of the result are
// eigenvectors, and the larger is kept.
template <class V>
JK_INLINE void RotateBack(const PairRotation<V>* rotations, Complex<V>* x, int first, int stop,
                          Mask<V> real) {
  V re{}, im{};
  for (int k = first; k < stop; ++k) {
    if (k + 1 < stop) rotations[k].Apply(x[k], x[k + 1]);
    re = Max(re, Abs(x[k].re));
    im = Max(im, Abs(x[k].im));
  }
  const Mask<V> take_im = real & (im > re);
  for (int k = first; k < stop; ++k) {
    x[k] = {Select(take_im, x[k].im, x[k].re), Select(real, V{}, x[k].im)};
  }
}

// y = z x, for a z with n rows.
template <class T, class C>
JK_INLINE void ChangeBasis(Matrix<T> z, int n, int columns, const C* x, C* y) {
  ForBlocksOfRows(n, [&](int first, auto count) JK_LAMBDA {
    C sums[count.value];
    For(0, count, [&](int i) JK_LAMBDA { sums[i] = C{}; });
    for (int m = 0; m < columns; ++m) {
      C entry = x[m];
      For(0, count, [&](int i) JK_LAMBDA {
        if constexpr (kIsComplex<T>) {
          sums[i] = PlusProduct(sums[i], entry, z(first + i, m));
        } else {
          sums[i] = sums[i] + entry * z(first + i, m);
        }
      });
    }
    For(0, count, [&](int i) JK_LAMBDA { y[first + i] = sums[i]; });
  });
}

// Undoes the balancing, and gives y unit length with its largest entry real and positive.
template <class V>
JK_OUTLINE void Normalize(Complex<V>* y, int n, const IndexBalance<V>* indices, bool left) {
  V largest{};
  for (int i = 0; i < n; ++i) {
    y[i] = y[i] * (left ? InversePowerOfTwo(indices[i].factor) : indices[i].factor);
    largest = Max(largest, AbsMax(y[i]));
  }
  const V scale = UnitScale(largest), one = Splat<V>(1);
  V squares{}, peak_square{}, peak_row{}, row{};
  Complex<V> peak{};
  for (int i = 0; i < n; ++i, row += one) {
    y[i] = y[i] * scale;
    const V square = AbsSquared(y[i]);
    const Mask<V> higher = square > peak_square;
    squares += square;
    peak_square = Max(square, peak_square);
    peak_row = Select(higher, row, peak_row);
    peak = Select(higher, y[i], peak);
  }
  const V length = Sqrt(squares * peak_square);
  Complex<V> factor{peak.re / length, -peak.im / length};
  row = V{};
  for (int i = 0; i < n; ++i, row += one) {
    Complex<V> entry = y[i] * factor;
    y[i] = {entry.re, Select(row == peak_row, V{}, entry.im)};
  }
}

}  // namespace eigenvectors

// Writes the left or right eigenvectors to the columns of `vectors`. `work` has 2 n entries.
template <class T>
JK_OUTLINE void FindEigenvectors(const Triangularization<T>& form, bool left,
                                 Matrix<Complex<RealOf<T>>> vectors, Complex<RealOf<T>>* work) {
  using V = RealOf<T>;
  using C = Complex<V>;
  const int n = form.n;
  C *const x = work, *const y = work + n;
  const Matrix<C> column{x, 1};
  for (int j = 0; j < n; ++j) {
    // The second vector of a pair is the conjugate of the first.
    const V im = kIsComplex<T> ? V{} : form.u(j, j).im;
    const Mask<V> second = im < V{};
    if (Any<V>(!second)) {
      const int first = left ? j : 0, stop = left ? n : Min(j + (kIsComplex<T> ? 1 : 2), n);
      if (left) {
        eigenvectors::SubstituteBack(form.u.Transposed().Reversed(n), n - 1 - j,
                                     column.RowsReversed(n));
        for (int i = j; i < n; ++i) x[i] = Conj(x[i]);
      } else {
        x[stop - 1] = C{};
        eigenvectors::SubstituteBack(form.u, j, column);
      }
      if constexpr (!kIsComplex<T>) {
        eigenvectors::RotateBack(form.rotations, x, first, stop, im == V{});
      }
      eigenvectors::ChangeBasis(form.z.From(0, first), n, stop - first, x + first, y);
      eigenvectors::Normalize(y, n, form.indices, left);
    }
    for (int i = 0; i < n; ++i) {
      // Adding zero gives all zeros one sign.
      vectors(i, j) = (j > 0 ? Select(second, Conj(vectors(i, j - 1)), y[i]) : y[i]) + C{};
    }
  }
}

}  // namespace jaxkernels::inline JK_ISA
