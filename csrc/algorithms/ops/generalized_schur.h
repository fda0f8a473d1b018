// The operations of jaxkernels_gges and jaxkernels_tgsen.
#pragma once

#include "algorithms/core/plan.h"
#include "algorithms/steps/pencil_blocks.h"
#include "algorithms/steps/qz.h"
#include "algorithms/steps/reordering.h"

namespace jaxkernels::inline JK_ISA {

// The arrays that both have: s and t, from the first two operands, and the six results.
template <class T>
class PencilArrays {
  using V = RealOf<T>;

 public:
  constexpr explicit PencilArrays(Plan<T>& plan)
      : n_(plan.Size('n')),
        has_q_(plan.Size('p') > 0),
        has_z_(plan.Size('r') > 0),
        s_(plan.Result(0, plan.Operand(0))),
        t_(plan.Result(1, plan.Operand(1))),
        q_(plan.Result(2)),
        z_(plan.Result(3)),
        alpha_(plan.template Result<Complex<V>>(4)),
        beta_(plan.template Result<V>(5)) {}

  constexpr Array<T> q() const { return q_; }
  constexpr Array<T> z() const { return z_; }

  JK_INLINE Pencil<T> View(const auto& work) const {
    return {work(s_), work(t_), work(q_), work(z_), n_, true, has_q_, has_z_};
  }

  // Turns a normalised Schur form into the results.
  JK_INLINE void Finish(const auto& team, const auto& work, const Normalized<V>& s,
                        const Normalized<V>& t, Mask<V> good) const {
    const Pencil<T> p = View(work);
    StandardizePencil(team, p, t.noise);
    FindPencilEigenvalues(team, p, work(alpha_), work(beta_));
    Restore(team, work(alpha_), 1, n_, s.unit, good);
    Restore(team, work(beta_), 1, n_, t.unit, good);
    Restore(team, p.s, n_, n_, s.unit, good);
    Restore(team, p.t, n_, n_, t.unit, good);
    if (has_q_) Restore(team, p.q, n_, n_, Splat<V>(1), good);
    if (has_z_) Restore(team, p.z, n_, n_, Splat<V>(1), good);
  }

 private:
  int n_;
  bool has_q_, has_z_;
  Array<T> s_, t_, q_, z_;
  Array<Complex<V>> alpha_;
  Array<V> beta_;
};

template <class T>
class GeneralizedSchurOperation {
 public:
  constexpr explicit GeneralizedSchurOperation(Plan<T>& plan) : arrays_(plan) {
    const int n = plan.Size('n');
    plan.Expect(40.0 * n * n * (n + 6), n, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Pencil<T> p = arrays_.View(work);
    const auto s = Normalize(team, p.s, p.n), t = Normalize(team, p.t, p.n);
    if (p.has_q) SetIdentity(team, p.q, p.n, p.n);
    if (p.has_z) SetIdentity(team, p.z, p.n, p.n);
    ReduceToHessenbergTriangular(team, p);
    const auto unconverged = IterateQz(team, p, s.noise, t.noise);
    arrays_.Finish(team, work, s, t, s.finite & t.finite & !unconverged);
  }

 private:
  PencilArrays<T> arrays_;
};

template <class T>
class GeneralizedReorderOperation {
  using V = RealOf<T>;

 public:
  constexpr explicit GeneralizedReorderOperation(Plan<T>& plan)
      : arrays_(plan), chosen_(plan.template Operand<V>(4)) {
    plan.Operand(2, arrays_.q());
    plan.Operand(3, arrays_.z());
    const int n = plan.Size('n');
    plan.Expect(8.0 * n * n * (n + 16), n, Sharing::kRepeatsWork);
  }

  JK_INLINE void Run(const auto& team, const auto& work) const {
    const Pencil<T> p = arrays_.View(work);
    const Mask<V> overlapping = KeepSchurForm(team, p);
    const auto s = Normalize(team, p.s, p.n), t = Normalize(team, p.t, p.n);
    Mask<V> good = s.finite & t.finite & !overlapping;
    if (p.has_q) good = good & (ProbeFinite(team, p.q, p.n, p.n) == V{});
    if (p.has_z) good = good & (ProbeFinite(team, p.z, p.n, p.n) == V{});
    good = MoveChosenFirst(team, p, work(chosen_), good, s.noise, t.noise);
    arrays_.Finish(team, work, s, t, good);
  }

 private:
  PencilArrays<T> arrays_;
  Array<V> chosen_;
};

}  // namespace jaxkernels::inline JK_ISA
