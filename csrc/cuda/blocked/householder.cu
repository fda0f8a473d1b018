#include "algorithms/steps/qr.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/householder.h"
#include "cuda/blocked/product.h"
#include "cuda/blocked/substitution.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

// At most a panel of them.
template <class S>
Reflectors<S> PanelOf(const Reflectors<S>& q, int first, int width = kPanelWidth) {
  return {q.v.From(first, first), q.tau.From(0, first), q.rows - first,
          std::min(q.count - first, width)};
}

// Applied one by one, reflector i takes v(i) w(i) off c, where w(i) = tau(i) v(i)^H (c - the terms
// before). So w solves a triangular system with the entries of v^H v, and 1 / tau on its diagonal.
template <class S>
void ReflectByPanel(Wave wave, const Reflectors<S>& q, bool adjoint, const Stack<S>& c,
                    int columns) {
  if (columns == 0) return;
  const int count = q.count;
  const Stack<S> gram = wave.Scratch<S>(kPanelWidth, kPanelWidth);
  const Stack<S> w = wave.Scratch<S>(kPanelWidth, columns);
  const Factor<S> v{q.v, Form::kUnitLower}, v_adjoint{q.v.Adjoint(), Form::kUnitUpper};
  constexpr auto kByTau = LowerTriangle<S>::kReciprocals;
  Multiply(wave, Update::kSet, gram, v_adjoint, v, count, count, q.rows);
  Multiply(wave, Update::kSet, w, v_adjoint, {c}, count, columns, q.rows);
  if (adjoint) {
    SolveSmall<S>(wave, {gram, kByTau, q.tau.ConjugatedIf(true)}, w, count, columns);
  } else {
    const Stack<S> backwards = q.tau.Transposed().RowsReversed(count).Transposed();
    SolveSmall<S>(wave, {gram.Reversed(count), kByTau, backwards}, w.RowsReversed(count), count,
                  columns);
  }
  Multiply(wave, Update::kSubtract, c, v, {w}, q.rows, columns, count);
}

// A warp reflects each column.
template <class S>
__device__ __forceinline__ void FactorPanel(const BlockTeam& team, Matrix<S> a, int rows, int width,
                                            S* tau) {
  const int warp = team.Rank() / 32, lane = team.Rank() % 32;
  for (int j = 0; j < width; ++j) {
    const Reflector<S> reflector = MakeReflector(team, a.Column(j), j, rows, Fixed<true>{});
    if (team.Rank() == 0) {
      tau[j] = reflector.tau;
      a(j, j) = FromParts<S>(reflector.beta);
    }
    team.Sync();
    for (int c = j + 1 + warp; c < width; c += team.Size() / 32) {
      S dot[1] = {lane == 0 ? a(j, c) : S{}};
      SumInRuns(dot, j + 1 + lane, rows, 32,
                [&](int i) { dot[0] = PlusProduct(dot[0], Conj(a(i, j)), a(i, c)); });
      const S weight = Conj(reflector.tau) * ReduceLanes(Fixed<32>{}, dot[0], Plus{});
      if (lane == 0) a(j, c) = a(j, c) - weight;
      for (int i = j + 1 + lane; i < rows; i += 32) {
        a(i, c) = MinusProduct(a(i, c), a(i, j), weight);
      }
    }
    team.Sync();
  }
}

// Makes a panel of reflectors, in narrower pieces if those fit in shared memory.
template <class S>
void MakeReflectors(const Wave& wave, const Reflectors<S>& q) {
  for (int j = 0; j < q.count;) {
    const Panel<S> panel(wave, q.rows - j, q.count - j);
    const Reflectors<S> piece = PanelOf(q, j, panel.width);
    ForEachPart(wave, panel.Block(std::max(panel.rows, 128)),
                [=] __device__(const BlockTeam& team, int member, int) {
                  panel.Work(team, piece.v.Of(member), [&](Matrix<S> a) {
                    FactorPanel(team, a, panel.rows, panel.width, piece.tau.Of(member).data);
                  });
                });
    j += panel.width;
    ReflectByPanel(wave, piece, true, piece.v.From(0, panel.width), q.count - j);
  }
}

// Calls body(first) for each panel, in the order in which they act.
template <class Body>
void ForEachPanel(int count, bool adjoint, const Body& body) {
  const int panels = CeilDiv(count, kPanelWidth);
  for (int i = 0; i < panels; ++i) body((adjoint ? i : panels - 1 - i) * kPanelWidth);
}

// A reflector leaves the columns of the identity before its own as they are.
template <class S>
void FormQ(const Wave& wave, const Reflectors<S>& q, const Stack<S>& result, int columns) {
  SetIdentity(wave, result, q.rows, columns);
  ForEachPanel(std::min(q.count, columns), false, [&](int j) {
    ReflectByPanel(wave, PanelOf(q, j), false, result.From(j, j), columns - j);
  });
}

template <class S>
void RunQr(Wave wave, const QrProblem& problem) {
  const int m = problem.m, n = problem.n, k = problem.k, p = problem.q_columns;
  const Stack<S> given = wave.Operand<S>(0, m, n);
  if (problem.goal == QrGoal::kQ) {
    return FormQ<S>(wave, {given, wave.Operand<S>(1, 1, k), m, k}, wave.Result<S>(0, m, p), p);
  }
  const bool raw = problem.goal == QrGoal::kReflectors;
  const Stack<S> r = wave.Result<S>(raw ? 0 : 1, problem.r_rows, n);
  const Stack<S> a = problem.r_rows == m ? r : wave.Scratch<S>(m, n);
  Copy(wave, a, given, m, n);
  const Reflectors<S> q =
      FactorQr(wave, a, m, n, raw ? wave.Result<S>(1, 1, k) : wave.Scratch<S>(1, k));
  if (raw) return;
  FormQ(wave, q, wave.Result<S>(0, m, p), p);
  CopyUpper(wave, r, a, problem.r_rows, n);
}

// The transpose of b Q is conj(Q)^H b^T.
template <class S>
void RunMultiplyByQ(const Wave& wave) {
  const Call& call = wave.call();
  const int m = call.Size('m'), k = call.Size('k'), rows = call.Size('r'), columns = call.Size('c');
  const bool left = call.Flag("left");
  const Reflectors<S> q{wave.Operand<S>(0, m, call.Size('n')).ConjugatedIf(!left),
                        wave.Operand<S>(1, 1, k).ConjugatedIf(!left), m, k};
  const Stack<S> x = wave.Result<S>(0, rows, columns);
  Copy(wave, x, wave.Operand<S>(2, rows, columns), rows, columns);
  Reflect(wave, q, call.Flag("adjoint") == left, x.TransposedIf(!left), left ? columns : rows);
}

}  // namespace

template <class S>
Reflectors<S> FactorQr(const Wave& wave, const Stack<S>& a, int m, int n, const Stack<S>& tau) {
  const Reflectors<S> q{a, tau, m, std::min(m, n)};
  ForEachPanel(q.count, true, [&](int j) {
    const Reflectors<S> panel = PanelOf(q, j);
    MakeReflectors(wave, panel);
    ReflectByPanel(wave, panel, true, a.From(j, j + panel.count), n - j - panel.count);
  });
  return q;
}

template <class S>
void Reflect(const Wave& wave, const Reflectors<S>& q, bool adjoint, const Stack<S>& c,
             int columns) {
  ForEachPanel(q.count, adjoint,
               [&](int j) { ReflectByPanel(wave, PanelOf(q, j), adjoint, c.From(j, 0), columns); });
}

#define INSTANTIATE(S)                                                                      \
  template Reflectors<S> FactorQr(const Wave&, const Stack<S>&, int, int, const Stack<S>&); \
  template void Reflect(const Wave&, const Reflectors<S>&, bool, const Stack<S>&, int);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

bool Qr(const Call& call, const QrProblem& problem) {
  return WithElement(call.dtype, [&]<class S>() {
    return ForEachWave(call, [&](const Wave& wave) { RunQr<S>(wave, problem); });
  });
}

bool MultiplyByQ(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return ForEachWave(call, RunMultiplyByQ<S>); });
}

}  // namespace jaxkernels::blocked
