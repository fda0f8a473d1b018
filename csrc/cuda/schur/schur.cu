// The Hessenberg, Schur and eig targets. Each goes further along the same path, in one kernel.
#include "cuda/schur/balance.h"
#include "cuda/schur/eigenvectors.h"
#include "cuda/schur/hessenberg.h"
#include "cuda/schur/iteration.h"
#include "registry/dispatch.h"
#include "registry/specs/schur.h"

namespace jaxkernels::schur {
namespace {

enum class Goal { kHessenberg, kSchur, kEig };

// A result that is not wanted is null.
template <class S>
struct Problem {
  Goal goal;
  int64_t batch;
  const S* a;
  S *form, *taus, *z;
  Complex<RealOf<S>>*values, *left, *right;
  int32_t* status;
};

template <class T>
__device__ __forceinline__ T* EntryOf(T* buffer, int64_t member, int size) {
  return buffer ? buffer + member * size : nullptr;
}

template <class Crew, class T>
__device__ __forceinline__ void FillWithNaN(T* buffer, int64_t member, int size) {
  if (buffer) Share<Crew>(0, size, [&](int i) { buffer[member * size + i] = AllNaN<T>(); });
}

// Stores the Hessenberg or Schur form, which has been divided by `unit`.
template <class Crew, class S>
__device__ __forceinline__ void StoreForm(const Slot<S>& slot, RealOf<S> unit, bool has_blocks,
                                          S* out) {
  const int n = slot.n;
  ShareEntries<Crew>(n, [&](int i, int j) {
    S entry = slot.h(i, j) * unit;
    if constexpr (!kIsComplex<S>) {
      if (has_blocks && j == i + 1) entry = KeptOppositeTo(entry, slot.h(j, i) * unit);
    }
    out[i * n + j] = entry;
  });
}

// What has been divided out of a matrix, and the size of the largest entry that is left.
template <class R>
struct Units {
  R input = 1, balanced = 1, largest = 0;
};

// Scales, permutes and perhaps balances the matrix, and starts its Schur vectors. Returns false if
// it is not finite.
template <class Crew, class S, class R = RealOf<S>>
__device__ __forceinline__ bool Prepare(const Slot<S>& slot, bool balance, Units<R>& units) {
  R largest = LargestPart<Crew>(slot);
  if (largest > Limits<R>::kMax) return false;
  Share<Crew>(0, slot.n, [&](int i) {
    slot.order[i] = i;
    slot.scales[i] = 1;
  });
  units.input = ScaleToUnit<Crew>(slot, largest);
  units.largest = largest * InversePowerOfTwo(units.input);
  const Core core = PermuteToCorners<Crew>(slot);
  if (balance && EvenOutNorms<Crew>(slot, core)) {
    largest = LargestPart<Crew>(slot);
    units.balanced = ScaleToUnit<Crew>(slot, largest);
    units.largest = largest * InversePowerOfTwo(units.balanced);
  }
  ShareEntries<Crew>(slot.VectorRows(),
                     [&](int j, int i) { slot.z(i, j) = FromParts<S>(slot.order[j] == i); });
  Crew::Sync();
  return true;
}

// Also fills the slot's `subdiagonal`.
template <class Crew, class S, class R = RealOf<S>>
__device__ __forceinline__ void StoreEigenvalues(const Slot<S>& slot, const Units<R>& units,
                                                 Complex<R>* out) {
  const SmallMatrix<S> t = slot.h;
  Share<Crew>(0, slot.n + 1,
              [&](int i) { slot.subdiagonal[i] = i > 0 && i < slot.n ? Re(t(i, i - 1)) : 0; });
  Crew::Sync();
  Share<Crew>(0, slot.n, [&](int i) {
    Complex<R> value{Re(t(i, i)), Im(t(i, i))};
    if constexpr (!kIsComplex<S>) {
      const R before = slot.subdiagonal[i], after = slot.subdiagonal[i + 1];
      if (after != 0) value.im = ImaginaryPart(t(i, i + 1), after);
      if (before != 0) value.im = -ImaginaryPart(t(i - 1, i), before);
    }
    out[i] = value * units.balanced * units.input;
  });
}

// Not a final status: the member must be solved again without balancing.
constexpr int kSpoiltByBalancing = 1;

// Returns the status. The results are valid only if that is 0.
template <class Crew, class S>
__device__ __forceinline__ int Decompose(const Problem<S>& problem, int64_t member,
                                         const Slot<S>& slot, bool balance) {
  const int n = slot.n, area = n * n;
  const S* a = problem.a + member * area;
  ShareEntries<Crew>(n, [&](int i, int j) { slot.h(i, j) = a[i * n + j]; });
  Crew::Sync();

  Units<RealOf<S>> units;
  const bool iterates = problem.goal != Goal::kHessenberg, eig = problem.goal == Goal::kEig;
  if (iterates && !Prepare<Crew>(slot, balance, units)) return kStatusNonFinite;
  ReduceToHessenberg<Crew>(slot, EntryOf(problem.taus, member, n - 1));
  if (iterates) {
    Share<Crew>(0, n, [&](int j) {
#pragma unroll 1
      for (int i = j + 2; i < n; ++i) slot.h(i, j) = S{};
    });
    Crew::Sync();
    QrIteration<Crew, S> iteration(slot, !eig || slot.has_vectors);
    if (!iteration.Run(units.largest)) return kStatusUnconverged;
  }

  if (!eig) {
    StoreForm<Crew>(slot, units.input, iterates, problem.form + member * area);
    S* z = EntryOf(problem.z, member, area);
    ShareEntries<Crew>(slot.VectorRows(), [&](int i, int j) { z[i * n + j] = slot.z(i, j); });
    return 0;
  }
  auto* values = problem.values + member * n;
  StoreEigenvalues<Crew>(slot, units, values);
  const bool doubtful = balance && slot.has_vectors && BalanceIsDoubtful(slot, units.balanced);
  const RealOf<S> scale = InversePowerOfTwo(units.input);
#pragma unroll 1
  for (int left = 0; left < 2; ++left) {
    auto* vectors = EntryOf(left ? problem.left : problem.right, member, area);
    if (!vectors) continue;
    StoreEigenvectors<Crew>(slot, left, vectors);
    if (doubtful && !ResidualsAreSmall<Crew, S>({a, n}, n, scale, left, values, vectors)) {
      return kSpoiltByBalancing;
    }
  }
  return 0;
}

template <class Crew, class S>
__device__ __forceinline__ void Serve(const Problem<S>& problem, int64_t member,
                                      const Slot<S>& slot) {
  const int area = slot.n * slot.n;
  int status = kSpoiltByBalancing;
#pragma unroll 1
  for (bool balance = problem.goal == Goal::kEig; status == kSpoiltByBalancing; balance = false) {
    status = Decompose<Crew>(problem, member, slot, balance);
  }
  if (problem.status && Crew::Rank() == 0) problem.status[member] = status;
  if (status == 0) return;
  FillWithNaN<Crew>(problem.form, member, area);
  FillWithNaN<Crew>(problem.z, member, area);
  FillWithNaN<Crew>(problem.values, member, slot.n);
  FillWithNaN<Crew>(problem.left, member, area);
  FillWithNaN<Crew>(problem.right, member, area);
}

template <class Crew, class S>
__global__ void __launch_bounds__(Crew::kMostBlockThreads)
    InSharedMemory(Problem<S> problem, SlotLayout layout) {
  const int index = Crew::kAlone ? threadIdx.x : 0;
  const int64_t member = int64_t{blockIdx.x} * (Crew::kAlone ? blockDim.x : 1) + index;
  if (member >= problem.batch) return;
  S* front = DynamicShared<S>() + index * static_cast<int>(layout.Whole());
  Serve<Crew>(problem, member, Slot<S>(layout, front, front + static_cast<int>(layout.Front())));
}

// The vectors are in the workspace, and so is the matrix unless `front_is_shared`.
template <class S>
__global__ void __launch_bounds__(BlockCrew::kMostBlockThreads, 1)
    InWorkspace(Problem<S> problem, SlotLayout layout, S* workspace, bool front_is_shared) {
  S* mine = workspace + blockIdx.x * layout.Whole();
  const Slot<S> slot(layout, front_is_shared ? DynamicShared<S>() : mine, mine + layout.Front());
  for (int64_t member = blockIdx.x; member < problem.batch; member += gridDim.x) {
    Serve<BlockCrew>(problem, member, slot);
    BlockCrew::Sync();
  }
}

// Up to this order a thread serves a matrix; beyond it too few slots fit in shared memory.
template <class S>
constexpr int kMostForThread = sizeof(S) == 4   ? 10
                               : sizeof(S) == 8 ? 8
                                                : 6;

// A thread for each row of the matrix and, where one warp is too few, of the vectors.
int BlockThreads(const SlotLayout& layout) {
  const int64_t warps = CeilDiv(layout.n, 32) * (layout.has_vectors && layout.n > 32 ? 2 : 1);
  return static_cast<int>(std::min<int64_t>(32 * warps, BlockCrew::kMostBlockThreads));
}

template <class S>
void LaunchProblem(const Call& call, const Problem<S>& problem) {
  const int n = call.Size('n');
  const bool has_vectors = problem.z || problem.left || problem.right;
  if (n <= kMostForThread<S>) {
    constexpr int kThreads = ThreadCrew::kMostBlockThreads;
    const SlotLayout layout{n, n, has_vectors};
    const Grid grid{CeilDiv(call.batch, kThreads), kThreads, kThreads * layout.Whole() * sizeof(S)};
    return Launch(InSharedMemory<ThreadCrew, S>, call, grid, problem, layout);
  }
  const SlotLayout layout{n, PaddedLength(n), has_vectors};
  Require(layout.Front() <= INT_MAX, "the matrices are larger than the CUDA kernel takes");
  const size_t whole = layout.Whole() * sizeof(S), front = layout.Front() * sizeof(S);
  const size_t limit = DynamicSharedLimit();
  Grid grid{call.batch, BlockThreads(layout), whole};
  if (whole <= limit) return Launch(InSharedMemory<BlockCrew, S>, call, grid, problem, layout);
  grid.shared_bytes = front <= limit ? front : 0;
  FitToWorkspace(grid, call, whole);
  Launch(InWorkspace<S>, call, grid, problem, layout, static_cast<S*>(call.workspace),
         front <= limit);
}

template <Goal kGoal, class S>
Problem<S> Decode(const Call& call) {
  using C = Complex<RealOf<S>>;
  const Buffer* results = call.results;
  Problem<S> problem{};
  problem.goal = kGoal;
  problem.batch = call.batch;
  problem.a = call.operands[0].As<S>();
  if (kGoal == Goal::kHessenberg) {
    problem.form = results[0].As<S>();
    problem.taus = results[1].As<S>();
  } else if (kGoal == Goal::kSchur) {
    problem.form = results[0].As<S>();
    if (call.Size('p') > 0) problem.z = results[1].As<S>();
    problem.status = results[2].As<int32_t>();
  } else {
    problem.values = results[0].As<C>();
    if (call.Size('p') > 0) problem.left = results[1].As<C>();
    if (call.Size('q') > 0) problem.right = results[2].As<C>();
    problem.status = results[3].As<int32_t>();
  }
  return problem;
}

template <Goal kGoal>
void Run(const Call& call) {
  WithElement(call.dtype, [&]<class S>() { LaunchProblem(call, Decode<kGoal, S>(call)); });
}

const Registration registrations[] = {
    {kGehrd, Run<Goal::kHessenberg>},
    {kGees, Run<Goal::kSchur>},
    {kGeev, Run<Goal::kEig>},
};

}  // namespace
}  // namespace jaxkernels::schur
