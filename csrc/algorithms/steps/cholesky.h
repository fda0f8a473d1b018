// A = L L^H, in the lower triangle. For the upper form, pass the transposed view.
#pragma once

#include "algorithms/core/status.h"
#include "algorithms/steps/hermitian.h"
#include "algorithms/steps/product.h"

namespace jaxkernels::inline JK_ISA {

// Readies the lower triangle, and returns a sum of ZeroIfFinite over what counts as input.
template <class Team, class T, class Size>
JK_INLINE RealOf<T> PrepareHermitian(const Team& team, Matrix<T> a, Size n, bool symmetrize) {
  const auto prepare = [&](auto mean) JK_LAMBDA {
    return Sum(team, 0, n, [&](int j) JK_LAMBDA {
      RealOf<T> column = ZeroIfFinite(Re(a(j, j)));
      For(j + 1, n, [&](int i) JK_LAMBDA {
        if (mean) a(i, j) = HermitianMean(a(i, j), a(j, i));
        column += ZeroIfFinite(a(i, j));
      });
      return column;
    });
  };
  return symmetrize ? prepare(Fixed<true>{}) : prepare(Fixed<false>{});
}

// Factors the leading columns of `a`, whose first column is number `first` of the whole matrix.
// Every thread factors the top square for itself.
template <class Team, class T, class Rows, int kWidth>
JK_INLINE void FactorCholeskyPanel(const Team& team, Matrix<T> a, Rows rows, Fixed<kWidth> width,
                                   int first, RealOf<T>& status) {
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
      row[j] = sum * inverse[j];
    });
  };
  const auto store = [&](int i, int count, const T* row) JK_LAMBDA {
    For(0, width, [&](int j) JK_LAMBDA {
      if (j < count) a(i, j) = row[j];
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
    top[i][i] = FromParts<T>(root);
    inverse[i] = Splat<V>(1) / root;
    Once(team, [&]() JK_LAMBDA { store(i, i + 1, top[i]); });
  });
  ForEach(team, kWidth, rows, [&](int i) JK_LAMBDA {
    T row[kWidth];
    eliminate(i, kWidth, row);
    store(i, kWidth, row);
  });
}

// Overwrites the lower triangle with its factor, zeroes the rest, and returns the first bad pivot.
template <class Team, class T, class Size>
JK_INLINE RealOf<T> FactorCholesky(const Team& team, Matrix<T> a, Size n) {
  RealOf<T> status{};
  if constexpr (Team::kAlone && kIsFixed<Size>) {
    FactorCholeskyPanel(team, a, n, n, 0, status);
  } else {
    ForEachBlock<T>(n, [&](int j, auto width) JK_LAMBDA {
      if (j > 0) {
        ShareRuns(team, n - j, [&](int i, int count) JK_LAMBDA {
          SubtractProduct<decltype(width)::value, kIsComplex<T>>(
              a.From(j + i, j).Transposed(), a.From(j, 0), a.From(j + i, 0).Transposed(), count, j);
        });
        team.Sync();
      }
      FactorCholeskyPanel(team, a.From(j, j), n - j, width, j, status);
    });
  }
  ForEach(team, 0, n,
          [&](int i) JK_LAMBDA { For(i + 1, n, [&](int j) JK_LAMBDA { a(i, j) = T{}; }); });
  return status;
}

// The same with the whole status. The triangle of a member that fails is NaN.
template <class Team, class T, class Size>
JK_INLINE RealOf<T> Cholesky(const Team& team, Matrix<T> a, Size n, bool symmetrize) {
  using V = RealOf<T>;
  const V probe = PrepareHermitian(team, a, n, symmetrize);
  const V status = WithInputStatus(FactorCholesky(team, a, n), probe);
  if (const Mask<V> failed = status != V{}; Any<V>(failed)) {
    ForEach(team, 0, n, [&](int j) JK_LAMBDA {
      For(j, n, [&](int i) JK_LAMBDA { a(i, j) = Select(failed, AllNaN<T>(), a(i, j)); });
    });
  }
  return status;
}

}  // namespace jaxkernels::inline JK_ISA
