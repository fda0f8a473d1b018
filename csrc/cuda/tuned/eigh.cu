// Hermitian eigenproblems: Householder reduction to a real tridiagonal matrix, then implicit QR,
// or for all but small matrices divide and conquer.
#include "algorithms/steps/hermitian.h"
#include "cuda/tuned/divide_and_conquer.h"
#include "cuda/tuned/householder.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S>
struct SyevdProblem {
  int64_t batch;
  const S* a;
  RealOf<S>* w;
  S* v;
  int32_t* status;
  bool lower, symmetrize;
  Dense a_shape, w_shape, v_shape;
};

template <class S>
struct SyevdMemory {
  SpectrumMemory<RealOf<S>> spectrum;
  bool divide;
  MergeMemory<RealOf<S>> merges;
  Region<S> tau, product;
  MatrixSlots<S> slots;
};

// Fills both triangles from what counts as input. Returns this thread's largest MagnitudeBits.
template <class S>
__device__ __forceinline__ unsigned MakeHermitian(const Portion& portion, Matrix<S> a, int n,
                                                  bool lower, bool symmetrize) {
  unsigned largest = 0;
  for (int j = portion.first; j < n; j += portion.step) {
    JK_ROLLED
    for (int i = portion.part; i <= j; i += portion.parts) {
      const S entry = i == j       ? FromParts<S>(Re(a(i, i)))
                      : symmetrize ? HermitianMean(a(i, j), a(j, i))
                      : lower      ? Conj(a(j, i))
                                   : a(i, j);
      a(j, i) = Conj(entry);
      a(i, j) = entry;
      largest = Max(largest, MagnitudeBits(entry));
    }
  }
  return largest;
}

template <class S, bool kShared>
__global__ void __launch_bounds__(SlotBounds<S>::kThreads, SlotBounds<S>::kBlocks)
    SyevdByTeam(SyevdProblem<S> problem, SlotTeam team, SyevdMemory<S> memory) {
  using R = RealOf<S>;
  const SpectrumMemory<R>& spectrum = memory.spectrum;
  const int n = spectrum.n, vector_rows = problem.v_shape.columns.value;
  const auto slot = [&](int index) { return memory.slots.template Of<kShared>(team, index); };
  // The reflectors belong one column to the right of where the reduction leaves them.
  const auto vectors = [&](int index) { return slot(index).From(0, -1); };
  const Matrix<S> a = slot(team.Index());
  S* const tau = memory.tau.Of(team);
  Band<R>* const band = spectrum.band.Of(team);

  team.ForEachRound(problem.batch, [&](const Round& round) {
    const int64_t first = round.first;
    const int count = round.count;
    const S* const input = problem.a + first * n * n;
    problem.a_shape.ForEach(count, [&](int member, int i, int j, int flat) {
      Fetch<kShared>(slot(member)(i, j), input[flat]);
    });
    FinishFetching();
    __syncthreads();
    const Portion portion = PortionOf(team, n);
    const unsigned largest = MakeHermitian(portion, a, n, problem.lower, problem.symmetrize);
    TeamNormalize(team, portion, a, n, n, largest, *spectrum.outcome.Of(team));

    TeamTridiagonalize(team, a, n, tau, band, memory.product.Of(team));
    if (vector_rows > 0) {
      const Matrix<S> q = vectors(team.Index());
      team.Sync();
      TeamSetBorder(team, q, n);
      TeamFormProduct(team, q.From(1, 1), n - 1, n - 1, tau, n - 1);
    }

    if (memory.divide) {
      TeamDivideAndConquer(team, spectrum, memory.merges, vectors(team.Index()), vector_rows);
      __syncthreads();
    } else {
      DiagonalizeInSlots<TridiagonalIteration<R>>(team, count, spectrum, vectors(team.Index()),
                                                  vector_rows, vector_rows);
    }
    BlockSort(team, count, spectrum, [](R value) { return value; });
    BlockStore(
        team, first, count, spectrum, problem.w, problem.w_shape, [&](int member, int, int j) {
          return spectrum.band.Of(team, member)[spectrum.order.Of(team, member)[j]].diagonal *
                 spectrum.outcome.Of(team, member)->power;
        });
    BlockStore(team, first, count, spectrum, problem.v, problem.v_shape,
               [&](int member, int i, int j) {
                 return vectors(member)(i, spectrum.order.Of(team, member)[j]);
               });
    if (const int member = threadIdx.x; member < count) {
      problem.status[first + member] = spectrum.outcome.Of(team, member)->status;
    }
  });
}

template <class S>
bool LaunchSyevd(const Call& call) {
  const int n = call.Size('n'), p = call.Size('p');
  if (!FitsASlot(n, n)) return false;
  const SyevdProblem<S> problem{call.batch,
                                call.operands[0].As<S>(),
                                call.results[0].As<RealOf<S>>(),
                                call.results[1].As<S>(),
                                call.results[2].As<int32_t>(),
                                call.Flag("lower"),
                                call.Flag("symmetrize"),
                                {n, n},
                                {1, n},
                                {n, p}};
  const bool divide = n >= tuning::kLeastDividedOrder;
  SlotPlan plan(call, call.batch);
  // Divide and conquer needs a thread for each eigenvalue.
  const int threads =
      std::max<int>(divide ? std::bit_ceil<unsigned>(n) : 1,
                    plan.ThreadsFor(n * n, tuning::EighEntriesAThread(n, sizeof(S))));
  const SyevdMemory<S> memory{{plan, n, p > 0 && !divide ? 1 : 0},
                              divide,
                              {plan, divide ? n : 0},
                              plan.Reserve<S>(n - 1),
                              plan.Reserve<S>(n - 1),
                              plan.Finish<S>(threads, n, n)};
  return plan.TryLaunch(memory.slots.workspace ? SyevdByTeam<S, false> : SyevdByTeam<S, true>,
                        problem, memory);
}

}  // namespace

bool Eigh(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchSyevd<S>(call); });
}

}  // namespace jaxkernels::tuned
