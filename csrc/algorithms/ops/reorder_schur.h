// The operation of jaxkernels_trsen.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/reordering.h"
#include "algorithms/steps/schur_block.h"

namespace jaxkernels::inline JK_ISA {

template <class T>
class ReorderSchurOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit ReorderSchurOperation(Plan<T>& plan)
      : n_(plan.Size('n')),
        t_(plan.Result(0, plan.Operand(0))),
        z_(plan.Result(1, plan.Operand(1))),
        chosen_(plan.template Operand<V>(2)) {
    plan.Expect(4.0 * n_ * n_ * (n_ + 16), n_, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> t = work(t_), z = work(z_);
    const Pencil<T> p{t, t, z, z, n_, false, false, true};
    const Mask<V> overlapping = KeepSchurForm(team, p);
    const Normalized<V> form = Normalize(team, t, n_);
    Mask<V> good = form.finite & !overlapping & (ProbeFinite(team, z, n_, n_) == V{});
    good = MoveChosenFirst(team, p, work(chosen_), good, form.noise, V{});
    if constexpr (!kIsComplex<T>) {
      JK_ROLLED
      for (int k = 0; k + 1 < n_; ++k) Standardize(team, p, k);
    }
    team.Sync();
    Restore(team, t, n_, n_, form.unit, good);
    Restore(team, z, n_, n_, Splat<V>(1), good);
  }

 private:
  static JK_INLINE void Standardize(const auto& team, const Pencil<V>& p, int k) {
    if (!Any<V>(StartsBlock(p.s, p.n, k))) return;
    DiagonalBlock<V> block = DiagonalBlockAt(p.s, k);
    const Rotation<V> rotation = StandardizeBlock(block);
    p.RotateRows(team, k, {rotation.c, rotation.s}, k + 2, 0);
    p.RotateColumns(team, k, {rotation.c, rotation.s}, k, 0);
    Once(team, [&]() JK_LAMBDA {
      p.s(k, k) = block.a;
      p.s(k, k + 1) = block.b;
      p.s(k + 1, k) = block.c;
      p.s(k + 1, k + 1) = block.d;
    });
  }

  int n_;
  Array<T> t_, z_;
  Array<V> chosen_;
};

}  // namespace jaxkernels::inline JK_ISA
