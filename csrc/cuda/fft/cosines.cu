// The cosine and sine transforms, of lines that fit in shared memory.
#include "algorithms/steps/fft/cosines.h"
#include "cuda/fft/lines.h"
#include "registry/specs/fft.h"

namespace jaxkernels::fft {
namespace {

// What CosineTransform reads of a Plan. Each block makes its own, so a call uploads nothing.
template <class S>
struct Tables {
  int length;
  int* positions;
  Factor<S>*circle, *folds, *turns;
};

// Where things are in a block's shared memory: the tables, all lines' work, then all lines.
template <class S>
struct Layout {
  int length, folds, turns;  // The last two count entries.
  int work_pitch, line_pitch;

  JK_HOST_DEVICE int Factors() const { return length + folds + turns; }
  size_t LineBytes() const { return sizeof(S) * (2 * work_pitch + line_pitch); }
  size_t Bytes(int lines) const {
    return sizeof(Factor<S>) * Factors() + LineBytes() * lines + sizeof(int) * (length + 1);
  }
};

template <class S>
struct Job {
  Cosines<S> kind;
  LineStages<S> stages;
  Layout<S> layout;
  LineTeam team;
  SmallDivisor points;
  int64_t lines, width;
  const S* from;
  S* to;
};

template <class S>
__device__ __forceinline__ void Fill(const Tables<S>& tables, const Job<S>& job) {
  const int length = job.layout.length, folded = length + job.layout.folds;
  JK_ROLLED
  for (int i = threadIdx.x; i < job.layout.Factors(); i += blockDim.x) {
    const int k = i < length ? i : i < folded ? i - length : i - folded;
    const Factor<S> root = Root<S, int>(k, i < length   ? length
                                           : i < folded ? 2 * length
                                                        : 8 * job.kind.n);
    tables.circle[i] = i >= length && i < folded ? Factor<S>{-root.im, root.re} : root;
  }
  for (int k = threadIdx.x; k <= length; k += blockDim.x) {
    tables.positions[k] = job.stages.Position(k);
  }
}

// Calls body(entry in shared memory, index in a buffer) for the block's lines, coalesced.
template <class S, class Body>
__device__ __forceinline__ void ForEachReal(const Job<S>& job, S* lines, int64_t first,
                                            Body&& body) {
  const int n = job.kind.n, pitch = job.layout.line_pitch;
  const int count = static_cast<int>(Min<int64_t>(job.lines - first, job.team.PerBlock()));
  if (job.width == 1) {
#pragma unroll 4
    for (int flat = threadIdx.x; flat < count * n; flat += blockDim.x) {
      body(lines[flat + job.points.Divide(flat) * (pitch - n)], first * n + flat);
    }
  } else if (const int index = job.team.Index(); index < count) {
    const int64_t column = (first + index) % job.width;
    const int64_t start = (first + index - column) * n + column;
    Share(job.team, 0, n, [&](int j) { body(lines[index * pitch + j], start + j * job.width); });
  }
}

template <class S>
__global__ void __launch_bounds__(tuning::kLineBlockThreads, sizeof(S) == 4 ? 4 : 3)
    TransformCosines(const __grid_constant__ Job<S> job) {
  const Layout<S>& layout = job.layout;
  const LineTeam& team = job.team;
  Factor<S>* const circle = DynamicShared<Factor<S>>();
  auto* const all_work = reinterpret_cast<Complex<S>*>(circle + layout.Factors());
  S* const lines = reinterpret_cast<S*>(all_work + team.PerBlock() * layout.work_pitch);
  int* const positions = reinterpret_cast<int*>(lines + team.PerBlock() * layout.line_pitch);
  const Tables<S> tables{layout.length, positions, circle, circle + layout.length,
                         circle + layout.length + layout.folds};
  Fill(tables, job);

  Complex<S>* const work = all_work + team.Index() * layout.work_pitch;
  const CosineTransform<S, Tables<S>, LineTeam> transform(
      job.kind, tables, lines + team.Index() * layout.line_pitch, work, team);
  for (int64_t first = int64_t{blockIdx.x} * team.PerBlock(); first < job.lines;
       first += int64_t{gridDim.x} * team.PerBlock()) {
    ForEachReal(job, lines, first, [&](S& entry, int64_t at) { Fetch<true>(entry, job.from[at]); });
    FinishFetching();
    team.Sync();
    transform.Prepare();
    job.stages.Run(team, circle, work);
    transform.Finish();
    ForEachReal(job, lines, first, [&](S& entry, int64_t at) { job.to[at] = entry; });
    team.Sync();
  }
}

// A few lines have larger teams, and long ones fill a block sooner.
template <class S>
LineTeam ChooseTeam(const Layout<S>& layout, int64_t lines, const Device& device) {
  const int threads = tuning::kLineBlockThreads;
  const int64_t reals = layout.LineBytes() / sizeof(S), share = tuning::kLineRealsAThread;
  const int64_t wanted = std::max(reals / share, device.multiprocessors * threads / lines);
  int size = std::bit_floor<unsigned>(std::clamp<int64_t>(wanted, 1, threads));
  while (size < threads && layout.Bytes(threads / size) > device.dynamic_shared_bytes) size *= 2;
  return {std::countr_zero<unsigned>(threads / size), size};
}

template <class S>
void RunCosinesOf(const Call& call) {
  if (call.HasEmptyResults()) return;
  const Cosines<S> kind = CosinesOf<S>(call);
  const Device device = DeviceFor(call);
  constexpr char kTooLong[] = "the lines are too long for the GPU's shared memory";
  Require(kind.n * sizeof(S) <= device.dynamic_shared_bytes, kTooLong);
  const bool paired = kind.Points() % 2 == 0;
  const int length = static_cast<int>(kind.Points() / (paired ? 2 : 1));
  const LineStages<S> stages(length);
  const int turns = kind.type == 1 ? 0 : kind.type == 4 ? 2 * kind.n : kind.n + 1;
  const Layout<S> layout{length, paired ? length / 2 + 1 : 0, turns, stages.Room() | 1, kind.n | 1};
  Require(layout.Bytes(1) <= device.dynamic_shared_bytes, kTooLong);
  if (call.forecast && stages.LargestRadix() > kLargestRadix) {  // It would run, but slowly.
    call.forecast->limit = "the length has a large prime factor";
  }

  const int64_t width = RealColumns(call), lines = call.batch * width;
  const LineTeam team = ChooseTeam(layout, lines, device);
  const int64_t rounds = CeilDiv(lines, team.PerBlock());
  const int64_t each = CeilDiv(rounds, device.multiprocessors * tuning::kLineBlocksAMultiprocessor);
  Launch(TransformCosines<S>, call,
         {CeilDiv(rounds, each), team.size * team.PerBlock(), layout.Bytes(team.PerBlock())},
         Job<S>{kind, stages, layout, team, kind.n, lines, width, call.operands[0].As<const S>(),
                call.results[0].As<S>()});
}

void RunCosines(const Call& call) {
  if (RealDType(call.dtype) == DType::kFloat32) return RunCosinesOf<float>(call);
  RunCosinesOf<double>(call);
}

const Registration registration{kDct, RunCosines};

}  // namespace
}  // namespace jaxkernels::fft
