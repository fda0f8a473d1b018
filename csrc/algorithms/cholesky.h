// A = L L^H, in the lower triangle. For the upper form, pass the transposed view.
#pragma once

#include "algorithms/product.h"
#include "algorithms/status.h"

namespace jaxkernels::inline JK_ISA {

// An entry of (A + A^H) / 2. Halving first keeps entries near the largest float finite.
template <class T>
JK_INLINE T HermitianMean(T entry, T mirror) {
  const RealOf<T> half = Splat<RealOf<T>>(0.5);
  return entry * half + Conj(mirror) * half;
}

// Readies the lower triangle, and returns a sum of ZeroIfFinite over what counts as input.
template <class T, class Size>
JK_INLINE RealOf<T> PrepareHermitian(Matrix<T> a, Size n, bool symmetrize) {
  RealOf<T> probe{};
  const auto prepare = [&](auto mean) JK_LAMBDA {
    For(0, n, [&](int j) JK_LAMBDA {
      RealOf<T> column = ZeroIfFinite(Re(a(j, j)));
      For(j + 1, n, [&](int i) JK_LAMBDA {
        if (mean) a(i, j) = HermitianMean(a(i, j), a(j, i));
        column += ZeroIfFinite(a(i, j));
      });
      probe += column;
    });
  };
  symmetrize ? prepare(Fixed<true>{}) : prepare(Fixed<false>{});
  return probe;
}

// Factors the leading columns of `a`, whose first column is number `first` of the whole matrix.
template <class T, class Rows, int kWidth>
JK_INLINE void FactorCholeskyPanel(Matrix<T> a, Rows rows, Fixed<kWidth> width, int first,
                                   RealOf<T>& status) {
  using V = RealOf<T>;
  T top[kWidth][kWidth] = {};
  V inverse[kWidth] = {};
  const auto eliminate = [&](int i, int count, T* row) JK_LAMBDA {
    For(0, width, [&](int j) JK_LAMBDA {
      if (j >= count) return;
      T sum = a(i, j);
      For(0, width, [&](int p) JK_LAMBDA {
        if (p < j) sum = MinusProduct(sum, row[p], Conj(top[j][p]));
      });
      a(i, j) = row[j] = sum * inverse[j];
    });
  };
  For(0, width, [&](int i) JK_LAMBDA {
    eliminate(i, i, top[i]);
    V pivot = Re(a(i, i));
    For(0, width, [&](int p) JK_LAMBDA {
      if (p < i) pivot -= AbsSquared(top[i][p]);
    });
    NoteBadPivot(status, !(pivot > V{}), first + i);
    const V root = Sqrt(pivot);
    a(i, i) = FromParts<T>(root);
    inverse[i] = Splat<V>(1) / root;
  });
  For(kWidth, rows, [&](int i) JK_LAMBDA {
    T row[kWidth];
    eliminate(i, kWidth, row);
  });
}

// Overwrites `a` with its factor, zero above the diagonal, and returns the status. The triangle
// of a member that fails is NaN.
template <class T, class Size>
JK_INLINE RealOf<T> Cholesky(Matrix<T> a, Size n, bool symmetrize) {
  using V = RealOf<T>;
  const V probe = PrepareHermitian(a, n, symmetrize);
  V status{};
  if constexpr (kIsFixed<Size>) {
    FactorCholeskyPanel(a, n, n, 0, status);
  } else {
    ForEachBlock<T>(n, [&](int j, auto width) JK_LAMBDA {
      if (j > 0) {
        SubtractProduct<width.value, kIsComplex<T>>(a.From(j, j).Transposed(), a.From(j, 0),
                                                    a.From(j, 0).Transposed(), n - j, j);
      }
      FactorCholeskyPanel(a.From(j, j), n - j, width, j, status);
    });
  }
  status = WithInputStatus(status, probe);

  For(0, n, [&](int i) JK_LAMBDA { For(i + 1, n, [&](int j) JK_LAMBDA { a(i, j) = T{}; }); });
  if (const Mask<V> failed = status != V{}; Any<V>(failed)) {
    For(0, n, [&](int j) JK_LAMBDA {
      For(j, n, [&](int i) JK_LAMBDA { a(i, j) = Select(failed, AllNaN<T>(), a(i, j)); });
    });
  }
  return status;
}

}  // namespace jaxkernels::inline JK_ISA
