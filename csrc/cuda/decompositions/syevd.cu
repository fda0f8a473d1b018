// Hermitian eigenproblems: Householder reduction to a real tridiagonal matrix, then implicit QR.
#include "algorithms/cholesky.h"
#include "cuda/decompositions/householder.h"
#include "cuda/decompositions/spectrum.h"
#include "registry/dispatch.h"
#include "registry/specs/spectral.h"

namespace jaxkernels {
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
  Region<S> tau, product;
  Slots<S> slots;
};

// Fills both triangles from what counts as input. Returns this thread's largest MagnitudeBits.
template <class S>
__device__ __forceinline__ unsigned MakeHermitian(const Share& share, SmallMatrix<S> a, int n,
                                                  bool lower, bool symmetrize) {
  unsigned largest = 0;
  for (int j = share.first; j < n; j += share.step) {
#pragma unroll 1
    for (int i = share.part; i <= j; i += share.parts) {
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

// a = H^H a H, for H = I - tau v v^H. `product` is scratch.
template <class S>
__device__ __forceinline__ void ReflectBothSides(const Crew& crew, const Share& share,
                                                 SmallMatrix<S> v, S tau, SmallMatrix<S> a, int n,
                                                 S* product) {
  using R = RealOf<S>;
  for (int base = 0; base < n; base += share.step) {
    const int j = base + share.first;
    const S dot = SharedDot(share, v, From(a, 0, j), j < n ? n : 0);
    if (j < n && share.part == 0) product[j] = tau * Conj(dot);
  }
  crew.Sync();
  R overlap = 0;
#pragma unroll 1
  for (int i = crew.Lane(); i < n; i += crew.Lanes()) overlap += Re(Conj(product[i]) * v(i, 0) * tau);
  overlap = SumLanes(crew.Lanes(), overlap);

  for (int j = share.first; j < n; j += share.step) {
    const S v_weight = Conj(product[j] - v(j, 0) * overlap), product_weight = Conj(v(j, 0));
    const auto updated = [&](int i) {
      return MinusProduct(MinusProduct(a(i, j), v(i, 0), v_weight), product[i], product_weight);
    };
    constexpr int kGroup = 4;
    int i = share.part;
#pragma unroll 1
    for (; i + (kGroup - 1) * share.parts < n; i += kGroup * share.parts) {
      S group[kGroup];
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) group[g] = updated(i + g * share.parts);
      JK_UNROLL
      for (int g = 0; g < kGroup; ++g) a(i + g * share.parts, j) = group[g];
    }
#pragma unroll 1
    for (; i < n; i += share.parts) a(i, j) = updated(i);
  }
}

template <class S, bool kShared>
__global__ void __launch_bounds__(kMostCrewThreads, kCrewBlocksAtOnce<S>)
    SyevdByCrew(SyevdProblem<S> problem, Crew crew, SyevdMemory<S> memory) {
  using R = RealOf<S>;
  const SpectrumMemory<R>& spectrum = memory.spectrum;
  const int n = spectrum.n, vector_rows = problem.v_shape.columns.value;
  const auto slot = [&](int index) { return memory.slots.template Of<kShared>(crew, index); };
  // The reflectors belong one column to the right of where the reduction leaves them.
  const auto vectors = [&](int index) { return From(slot(index), 0, -1); };
  const SmallMatrix<S> a = slot(crew.Index());
  S* const tau = crew.Array(memory.tau);
  Band<R>* const band = crew.Array(spectrum.band);

  crew.ForEachRun(problem.batch, [&](int64_t first, int count) {
    const S* const input = problem.a + first * n * n;
    problem.a_shape.ForEach(count, [&](int member, int i, int j, int flat) {
      Fetch<kShared>(slot(member)(i, j), input[flat]);
    });
    FinishFetching();
    const Share share = crew.ShareOf(n);
    const unsigned largest = MakeHermitian(share, a, n, problem.lower, problem.symmetrize);
    CrewNormalize(crew, share, a, n, n, largest, *crew.Array(spectrum.outcome));

    for (int k = 0; k + 1 < n; ++k) {
      const SmallMatrix<S> v = From(a, k + 1, k);
      CrewMakeReflector(crew, v, n - k - 1, tau[k], band[k].coupling);
      crew.Sync();
      if (k + 2 == n) break;  // A reflector of length 1 is a phase, which cancels.
      ReflectBothSides(crew, share, v, tau[k], From(v, 0, 1), n - k - 1, crew.Array(memory.product));
      crew.Sync();
    }
    for (int i = crew.Rank(); i < n; i += crew.threads) band[i].diagonal = Re(a(i, i));
    if (vector_rows > 0) {
      crew.Sync();
      CrewFormBorderedProduct(crew, vectors(crew.Index()), n, tau);
    }

    BlockDiagonalize<TridiagonalIteration<R>>(crew, count, spectrum, vectors(crew.Index()),
                                              vector_rows, vector_rows);
    BlockSort(crew, count, spectrum, [](R value) { return value; });
    BlockStore(crew, first, count, spectrum, problem.w, problem.w_shape, [&](int member, int, int j) {
      return crew.Array(spectrum.band, member)[crew.Array(spectrum.order, member)[j]].diagonal *
             crew.Array(spectrum.outcome, member)->power;
    });
    BlockStore(crew, first, count, spectrum, problem.v, problem.v_shape,
               [&](int member, int i, int j) {
                 return vectors(member)(i, crew.Array(spectrum.order, member)[j]);
               });
    if (const int member = threadIdx.x; member < count) {
      problem.status[first + member] = crew.Array(spectrum.outcome, member)->status;
    }
  });
}

template <class S>
void LaunchSyevd(const Call& call) {
  const int n = call.Size('n'), p = call.Size('p');
  CrewPlan plan(n, n);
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
  const SyevdMemory<S> memory{{plan, n, p > 0 ? 1 : 0},
                              plan.Reserve<S>(n - 1),
                              plan.Reserve<S>(n - 1),
                              plan.Finish<S>(call, call.batch, n, n)};
  Launch(memory.slots.workspace ? SyevdByCrew<S, false> : SyevdByCrew<S, true>, call, plan.grid(),
         problem, plan.crew(), memory);
}

void RunSyevd(const Call& call) {
  WithElement(call.dtype, [&]<class S>() { LaunchSyevd<S>(call); });
}

const Registration registration{kSyevd, RunSyevd};

}  // namespace
}  // namespace jaxkernels
