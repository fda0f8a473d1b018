// The operations of jaxkernels_pbtrf and jaxkernels_pbtrs.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/core/status.h"
#include "algorithms/steps/band.h"

namespace jaxkernels::inline JK_ISA {

// The lower triangle of a Hermitian matrix, or of its conjugate if the band holds the upper one.
template <class T>
JK_INLINE Matrix<T> LowerOfBand(Matrix<T> band, int width, bool lower) {
  return Unskewed(band, lower ? 0 : width).TransposedIf(!lower);
}

template <class T>
class BandCholeskyOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit BandCholeskyOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        width_(plan.Size('w') - 1),
        lower_(plan.Flag("lower")),
        band_(plan.Result(0, plan.Operand(0))) {
    plan.Expect(n_ * (40.0 + 1.0 * width_ * width_), Max(width_, 8));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_, width = width_;
    const Matrix<T> band = work(band_), a = LowerOfBand(band, width, lower_);
    // Any entry that is not finite reaches a pivot.
    Mask<V> good = V{} == V{};
    for (int k = 0; k < n; ++k) {
      const Matrix<T> rest = a.From(k, k);
      const int rows = Min(width + 1, n - k);
      const V pivot = Re(rest(0, 0)), root = Sqrt(pivot), inverse = Splat<V>(1) / root;
      good = good & (pivot > V{}) & IsFiniteSize(pivot);
      ForEach(team, 1, rows, [&](int i) JK_LAMBDA { rest(i, 0) = rest(i, 0) * inverse; });
      if (team.Rank() == 0) rest(0, 0) = FromParts<T>(root);
      ForEach(team, 1, rows, [&](int i) JK_LAMBDA {
        JK_ROLLED
        for (int j = 1; j <= i; ++j) {
          rest(i, j) = MinusProduct(rest(i, j), rest(i, 0), Conj(rest(j, 0)));
        }
      });
    }
    NaNUnless(team, good, band, width + 1, n);
  }

 private:
  int n_, width_;
  bool lower_;
  Array<T> band_;
};

template <class T>
class BandCholeskySolveOperation {
 public:
  constexpr explicit BandCholeskySolveOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        k_(plan.Size('k')),
        width_(plan.Size('w') - 1),
        lower_(plan.Flag("lower")),
        band_(plan.Operand(0)),
        x_(plan.Result(0, plan.Operand(1))) {
    plan.Expect(1.0 * n_ * k_ * (40.0 + 2.0 * width_), BandSolveWidth(n_, k_));
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> l = LowerOfBand(work(band_), width_, lower_);
    ShareRuns(team, k_, [&](int first, int count) JK_LAMBDA {
      const Matrix<T> x = work(x_).From(0, first);
      SubstituteBand(l, width_, !lower_, x, n, count);
      SubstituteBand(l.Transposed().Reversed(n), width_, lower_, x.RowsReversed(n), n, count);
    });
  }

 private:
  int n_, k_, width_;
  bool lower_;
  Array<T> band_, x_;
};

}  // namespace jaxkernels::inline JK_ISA
