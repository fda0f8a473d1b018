// The operation of jaxkernels_geev.
#pragma once

#include "algorithms/ops/schur.h"
#include "algorithms/steps/eigenvectors.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class EigOperation {
  using V = RealOf<T>;
  using C = Complex<V>;

 public:
  constexpr explicit EigOperation(Plan<T>& plan, bool logged = false)
      : n_(plan.Size('n')),
        with_left_(plan.Size('p') > 0),
        with_right_(plan.Size('q') > 0),
        solver_(
            plan, n_,
            with_left_ || with_right_ ? SchurParts::kFormAndVectors : SchurParts::kDiagonalBlocks,
            logged),
        a_(plan.OperandInPlace(0)),
        values_(plan.template ResultInPlace<C>(0)),
        left_(plan.template ResultInPlace<C>(1)),
        right_(plan.template ResultInPlace<C>(2)),
        status_(plan.template Result<V>(3)) {
    plan.Operand(0, solver_.t());
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const int n = n_;
    const Matrix<T> t = work(solver_.t());
    IndexBalance<V>* const indices = work(solver_.indices()).data;
    const BalancedSchurForm<T> form{n, t, solver_.Vectors(team, work), work(solver_.list()),
                                    indices};
    // A member whose vectors are spoilt by balancing goes round again without it. Its neighbours
    // then get the same results as before.
    for (Mask<V> balanced = V{} == V{};; Copy(team, t, work(a_), n, n)) {
      const Scaling<V> scaling = ScaleToWorkingRange<false>(team, t, n, n);
      const bool permuted = solver_.Permute(team, work);
      V shrinkage = Splat<V>(1);
      // Balancing can take a matrix out of the working range. No lane may depend on another's.
      if (EqualizeNorms(team, t, n, balanced, indices) || kWidthOf<T> > 1) {
        shrinkage = ScaleToWorkingRange<false>(team, t, n, n).unit;
      }
      const V status = scaling.Status(solver_.Decompose(team, work, permuted));
      const Mask<V> good = status == V{};
      form.FillBelow(team);

      Mask<V> spoilt = V{} != V{};
      JK_ROLLED
      for (int left = !with_right_; left <= with_left_; ++left) {
        const Matrix<C> vectors = left ? work(left_) : work(right_);
        FindEigenvectors(team, form, left, vectors);
        if (const Mask<V> doubtful = good & IsDoubtful(indices, shrinkage); Any<V>(doubtful)) {
          const V scale = InversePowerOfTwo(scaling.unit);
          spoilt = spoilt | (doubtful & !ResidualsAreSmall(team, form, shrinkage, work(a_), scale,
                                                           left, vectors));
        }
        NaNUnless(team, good, vectors, n, n);
      }
      if (Any<V>(spoilt)) {
        balanced = balanced & !spoilt;
        continue;
      }
      if (team.Rank() == 0) work(status_)[0] = status;
      return ForEach(team, 0, n, [&](int k) JK_LAMBDA {
        C value = form.Eigenvalue(k) * shrinkage * scaling.unit + C{};
        work(values_)[k] = Select(good, value, AllNaN<C>());
      });
    }
  }

 private:
  JK_INLINE Mask<V> IsDoubtful(const IndexBalance<V>* indices, V shrinkage) const {
    V least = indices[0].factor, greatest = least;
    JK_ROLLED
    for (int i = 1; i < n_; ++i) {
      least = Min(least, indices[i].factor);
      greatest = Max(greatest, indices[i].factor);
    }
    return ScalingIsDoubtful(least, greatest, shrinkage);
  }

  int n_;
  bool with_left_, with_right_;
  SchurSolver<T> solver_;
  Input<T> a_;
  Output<C> values_, left_, right_;
  Array<V> status_;
};

}  // namespace jaxkernels::inline JK_ISA
