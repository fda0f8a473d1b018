// The SVD: Householder reduction to a real bidiagonal matrix, then implicit QR. A wide matrix is
// transposed. The upright one is factored as L diag(s) T^T, with long vectors L and short ones T.
#include "cuda/tuned/householder.h"
#include "cuda/tuned/spectrum.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S>
struct GesddProblem {
  int64_t batch;
  const S* a;
  RealOf<S>* s;
  S *u, *vh;
  int32_t* status;
  int rows, long_vectors;  // Of the upright matrix.
  Dense a_shape, s_shape, u_shape, vh_shape;
};

template <class S>
struct GesddMemory {
  SpectrumMemory<RealOf<S>> spectrum;
  Region<S> left_tau, right_tau;
  MatrixSlots<S> slots;  // The upright matrix, which becomes L, above T.
};

template <class S, bool kShared>
__global__ void __launch_bounds__(SlotBounds<S>::kThreads, SlotBounds<S>::kBlocks)
    GesddByTeam(GesddProblem<S> problem, SlotTeam team, GesddMemory<S> memory) {
  using R = RealOf<S>;
  const SpectrumMemory<R>& spectrum = memory.spectrum;
  const int rows = problem.rows, n = spectrum.n;
  const bool wide = problem.a_shape.rows.value < rows;
  const auto slot = [&](int index) { return memory.slots.template Of<kShared>(team, index); };
  const Matrix<S> a = slot(team.Index());
  S *const left_tau = memory.left_tau.Of(team), *const right_tau = memory.right_tau.Of(team);
  Band<R>* const band = spectrum.band.Of(team);

  team.ForEachRound(problem.batch, [&](const Round& round) {
    const int64_t first = round.first;
    const int count = round.count;
    const S* const input = problem.a + first * rows * n;
    problem.a_shape.ForEach(count, [&](int member, int i, int j, int flat) {
      Fetch<kShared>(slot(member).TransposedIf(wide)(i, j), input[flat]);
    });
    FinishFetching();
    __syncthreads();
    const Portion of_columns = PortionOf(team, n), of_rows = PortionOf(team, rows);
    unsigned largest = 0;
    for (int j = of_columns.first; j < n; j += of_columns.step) {
#pragma unroll 2
      for (int i = of_columns.part; i < rows; i += of_columns.parts) {
        largest = Max(largest, MagnitudeBits(a(i, j)));
      }
    }
    TeamNormalize(team, of_columns, a, rows, n, largest, *spectrum.outcome.Of(team));

    // Even steps reduce a column, and odd steps a row.
    for (int step = 0; step < 2 * n - 1; ++step) {
      const int k = step / 2, right = step % 2, down = rows - k, across = n - k - right;
      const Matrix<S> v = a.From(k, k + right).TransposedIf(right);
      const int length = right ? across : down;
      S& tau = (right ? right_tau : left_tau)[k];
      TeamMakeReflector(team, v, length, tau, right ? band[k].coupling : band[k].diagonal);
      team.Sync();
      TeamReflect(right ? of_rows : of_columns, v, Conj(tau), v.From(0, 1), length,
                  (right ? down : across) - 1);
      team.Sync();
    }

    if (problem.long_vectors > 0) {
      const Matrix<S> short_vectors = a.From(rows, 0);
      for (int j = of_columns.first; j < n; j += of_columns.step) {
        JK_ROLLED
        for (int i = of_columns.part; i + 1 < j; i += of_columns.parts) {
          short_vectors(j, i + 1) = a(i, j);
        }
      }
      team.Sync();
      TeamSetBorder(team, short_vectors, n);
      TeamFormProduct(team, short_vectors.From(1, 1), n - 1, n - 1, right_tau, n - 1);
      TeamFormProduct(team, a, rows, problem.long_vectors, left_tau, n);
    }

    DiagonalizeInSlots<BidiagonalIteration<R>>(team, count, spectrum, a,
                                               problem.long_vectors > 0 ? rows + n : 0, rows);
    BlockSort(team, count, spectrum, [](R value) { return -Abs(value); });
    const auto value = [&](int member, int j) {
      return spectrum.band.Of(team, member)[spectrum.order.Of(team, member)[j]].diagonal;
    };
    // The short vectors take the signs of the values.
    const auto vector_entry = [&](bool is_short, int member, int i, int j) {
      const int column = j < n ? spectrum.order.Of(team, member)[j] : j;
      const S entry = slot(member)(is_short ? rows + i : i, column);
      return is_short && value(member, j) < 0 ? -entry : entry;
    };
    BlockStore(team, first, count, spectrum, problem.s, problem.s_shape,
               [&](int member, int, int j) {
                 return Abs(value(member, j)) * spectrum.outcome.Of(team, member)->power;
               });
    BlockStore(team, first, count, spectrum, problem.u, problem.u_shape,
               [&](int member, int i, int j) { return vector_entry(wide, member, i, j); });
    BlockStore(team, first, count, spectrum, problem.vh, problem.vh_shape,
               [&](int member, int i, int j) { return vector_entry(!wide, member, j, i); });
    if (const int member = threadIdx.x; member < count) {
      problem.status[first + member] = spectrum.outcome.Of(team, member)->status;
    }
  });
}

template <class S>
bool LaunchGesdd(const Call& call) {
  const int m = call.Size('m'), n = call.Size('n'), k = call.Size('k');
  const int p = call.Size('p'), q = call.Size('q');
  const int rows = std::max(m, n), long_vectors = std::max(p, q);
  const int columns = std::max(k, long_vectors);
  const bool vectors = long_vectors > 0;
  if (!FitsASlot(rows, columns)) return false;
  SlotPlan plan(call, call.batch);
  const int threads = plan.ThreadsFor(rows * columns, tuning::SvdEntriesAThread(rows));
  const GesddProblem<S> problem{call.batch,
                                call.operands[0].As<S>(),
                                call.results[0].As<RealOf<S>>(),
                                call.results[1].As<S>(),
                                call.results[2].As<S>(),
                                call.results[3].As<int32_t>(),
                                rows,
                                long_vectors,
                                {m, n},
                                {1, k},
                                {m, p},
                                {q, n}};
  const GesddMemory<S> memory{{plan, k, vectors ? 2 : 0},
                              plan.Reserve<S>(k),
                              plan.Reserve<S>(k - 1),
                              plan.Finish<S>(threads, vectors ? rows + k : rows, columns)};
  return plan.TryLaunch(memory.slots.workspace ? GesddByTeam<S, false> : GesddByTeam<S, true>,
                        problem, memory);
}

}  // namespace

bool Svd(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchGesdd<S>(call); });
}

}  // namespace jaxkernels::tuned
