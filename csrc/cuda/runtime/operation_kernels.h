// The kernels that run an operation (algorithms/core/plan.h). driver.h chooses among them.
#pragma once

#include "algorithms/core/plan.h"
#include "cuda/runtime/copies.h"
#include "cuda/runtime/workspace.h"
#include "cuda/tuning.h"

namespace jaxkernels {

using OperationTeam = ThreadTeam<Division, Pace::kOwn>;

// A buffer, and its array if it has one.
template <class R>
struct Link {
  Buffer buffer;
  Passage<R> passage;
  Dense shape;  // The passage's again, for one thread a member.
};

template <class R>
struct Job {
  int64_t batch;
  int num_operands, num_results;
  Link<R> operands[Call::kMaxBuffers], results[Call::kMaxBuffers];
  Slots slots;
};

// One member's arrays. With kShared, all are in shared memory.
template <class R, bool kShared, bool kOutputsInPlace>
struct MemberWork {
  const Job<R>& job;
  int64_t member;
  int index;  // Of its team in the block.
  std::byte* slot = nullptr;

  template <class Entry>
  __device__ __forceinline__ Matrix<Entry> operator()(const Array<Entry>& array) const {
    std::byte* start =
        DynamicShared<std::byte>() + (static_cast<int>(array.offset) + index * array.pitch);
    if (!kShared && array.spilled) start = slot + array.offset;
    return {reinterpret_cast<Entry*>(start), array.stride};
  }
  template <class Entry>
  __device__ __forceinline__ Matrix<Entry> operator()(const Input<Entry>& input) const {
    return InBuffer<Entry>(job.operands[input.index].buffer, input.extent);
  }
  template <class Entry>
  __device__ __forceinline__ Matrix<Entry> operator()(const Output<Entry>& output) const {
    if constexpr (!kOutputsInPlace) return (*this)(output.array);
    const int64_t start = member * output.extent.Entries();
    return {job.results[output.index].buffer.template As<Entry>() + start, output.extent.columns};
  }

  template <class Entry>
  __device__ __forceinline__ Matrix<Entry> InBuffer(const Buffer& buffer, Extent extent) const {
    return {buffer.As<Entry>() + buffer.Entry(member) * extent.Entries(), extent.columns};
  }
};

template <bool kShared, class R>
__device__ __forceinline__ void LoadReal(R& to, const Link<R>& link, int64_t at) {
  if (link.passage.integers) {
    to = static_cast<R>(link.buffer.template As<const int32_t>()[at]);
  } else {
    Fetch<kShared>(to, link.buffer.template As<const R>()[at]);
  }
}

template <class R>
__device__ __forceinline__ void StoreReal(const Link<R>& link, int64_t at, R value) {
  if (link.passage.integers) {
    link.buffer.template As<int32_t>()[at] = static_cast<int32_t>(value);
  } else {
    link.buffer.template As<R>()[at] = value;
  }
}

// A launch bound. In single precision the rare paths would otherwise take registers from occupancy.
template <class R>
constexpr int BlocksAtOnce(int threads) {
  return sizeof(R) == 4 ? 65536 / tuning::kSingleRegisters / threads : 0;
}

// A thread for each member. A warp copies its members in and out together, which coalesces that.
template <class Operation, class R>
__global__ void __launch_bounds__(tuning::kBlockThreads, BlocksAtOnce<R>(tuning::kBlockThreads))
    RunByThread(const __grid_constant__ Operation operation, const __grid_constant__ Job<R> job,
                int block_members) {
  const int lane = threadIdx.x % 32, first_index = threadIdx.x - lane;
  const int64_t first = int64_t{blockIdx.x} * block_members + first_index;
  if (first >= job.batch) return;
  const int count = static_cast<int>(Min<int64_t>(job.batch - first, Min(block_members, 32)));
  const auto work = [&](int member) {
    return MemberWork<R, true, false>{job, first + member, first_index + member};
  };
  JK_ROLLED
  for (int number = 0; number < job.num_operands; ++number) {
    const Link<R> link = job.operands[number];
    const int size = link.shape.Size();
    const bool consecutive = link.buffer.count == job.batch && link.buffer.step == 1;
    const auto load = [&](int member, int i, int j, int flat) {
      const int64_t start = consecutive ? first : link.buffer.Entry(first + member) - member;
      LoadReal<true>(work(member)(link.passage.array)(i, j), link, start * size + flat);
    };
    link.shape.ForEach(count, load, lane, 32);
  }
  FinishFetching();
  __syncwarp();
  if (lane < count) operation.Run(SerialTeam{}, work(lane));
  __syncwarp();
  JK_ROLLED
  for (int number = 0; number < job.num_results; ++number) {
    const Link<R> link = job.results[number];
    const auto store = [&](int member, int i, int j, int flat) {
      StoreReal(link, first * link.shape.Size() + flat, work(member)(link.passage.array)(i, j));
    };
    link.shape.ForEach(count, store, lane, 32);
  }
}

template <bool kShared, class R, class Operation>
__device__ __forceinline__ void Serve(const Operation& operation, const OperationTeam& team,
                                      const MemberWork<R, kShared, true>& work) {
  // Calls body(entry of the array, index in the buffer) for the member's reals.
  const auto for_each_real = [&](const Link<R>& link, int64_t entry, auto&& body) {
    const int rows = link.passage.rows, length = link.passage.length;
    const Matrix<R> array = work(link.passage.array);
    const int64_t start = entry * rows * length;
    ShareEntries(team, rows, length,
                 [&](int i, int j) { body(array(i, j), start + (i * length + j)); });
  };
  JK_ROLLED
  for (int number = 0; number < work.job.num_operands; ++number) {
    const Link<R> link = work.job.operands[number];
    for_each_real(link, link.buffer.Entry(work.member),
                  [&](R& entry, int64_t at) { LoadReal<kShared>(entry, link, at); });
  }
  FinishFetching();
  team.Sync();
  operation.Run(team, work);
  team.Sync();
  JK_ROLLED
  for (int number = 0; number < work.job.num_results; ++number) {
    const Link<R> link = work.job.results[number];
    for_each_real(link, work.member, [&](R& entry, int64_t at) { StoreReal(link, at, entry); });
  }
}

// A team for each member, with all its arrays in shared memory.
template <class Operation, class R>
__global__ void __launch_bounds__(tuning::kMostTeamThreads,
                                  BlocksAtOnce<R>(tuning::kMostTeamThreads))
    RunByTeam(const __grid_constant__ Operation operation, const __grid_constant__ Job<R> job,
              const OperationTeam team) {
  const Round round = team.OnlyRound(job.batch);
  if (round.active) Serve<true, R>(operation, team, {job, round.item, team.Index()});
}

// The same with arrays anywhere, whose addresses cost more.
template <class Operation, class R>
__global__ void __launch_bounds__(tuning::kMostTeamThreads, 1)
    RunAnywhere(const __grid_constant__ Operation operation, const __grid_constant__ Job<R> job,
                const OperationTeam team) {
  std::byte* const slot = job.slots.Claim();
  team.ForEachRound(job.batch, [&](const Round& round) {
    if (round.active) Serve<false, R>(operation, team, {job, round.item, team.Index(), slot});
  });
  job.slots.Release();
}

}  // namespace jaxkernels
