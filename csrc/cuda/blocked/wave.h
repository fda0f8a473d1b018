// A wave is as many members as the workspace has scratch for. They take each launch together.
#pragma once

#include "algorithms/core/status.h"
#include "cuda/blocked/stack.h"
#include "cuda/runtime/copies.h"

namespace jaxkernels::blocked {

using BlockTeam = ThreadTeam<Division, Pace::kOwn>;

// A copy hands out the same scratch again, so a function that takes its wave by value frees what
// it took on returning.
class Wave {
 public:
  // `most_bytes` rises to the scratch that a member has at one time.
  Wave(const Call& call, int64_t first, int count, bool all_alike, size_t& most_bytes)
      : call_(call), first_(first), count_(count), all_alike_(all_alike), most_bytes_(most_bytes) {}

  const Call& call() const { return call_; }
  int count() const { return count_; }
  // Whether the call's waves have one size.
  bool all_alike() const { return all_alike_; }

  template <class T>
  Stack<T> Operand(int index, int rows, int columns) const {
    const Buffer& buffer = call_.operands[index];
    return {buffer.As<T>(), columns, 1, int64_t{rows} * columns, buffer, first_};
  }

  template <class T>
  Stack<T> Result(int index, int rows, int columns) const {
    const int64_t pitch = int64_t{rows} * columns;
    return {call_.results[index].As<T>() + first_ * pitch, columns, 1, pitch};
  }

  template <class T>
  Stack<T> Scratch(int rows, int columns) {
    constexpr int kAlignment = 128;
    const int64_t pitch = int64_t{rows} * columns;
    std::byte* const start = static_cast<std::byte*>(call_.workspace) + bytes_ * count_;
    bytes_ += CeilDiv(pitch * sizeof(T), kAlignment) * kAlignment;
    most_bytes_ = std::max(most_bytes_, bytes_);
    return {reinterpret_cast<T*>(start), columns, 1, pitch};
  }

  // `each` is one member's grid. Its blocks are consecutive.
  template <class... Params, class... Args>
  void Launch(void (*kernel)(Params...), Grid each, const Args&... args) const {
    each.blocks *= count_;
    jaxkernels::Launch(kernel, call_, each, args...);
  }

 private:
  const Call& call_;
  int64_t first_;
  int count_;
  bool all_alike_;
  size_t bytes_ = 0;
  size_t& most_bytes_;
};

// Calls run(wave) on waves that cover the batch, after an empty one that measures the scratch.
template <class Run>
bool ForEachWave(const Call& call, const Run& run) {
  size_t bytes = 0;
  run(Wave(call, 0, 0, false, bytes));
  const auto evened = [&](size_t room) {
    const int64_t fitting = bytes == 0 ? call.batch : room / bytes;
    const int64_t most = std::clamp<int64_t>(fitting, 1, tuning::kMostMembersAWave);
    return CeilDiv(call.batch, CeilDiv(call.batch, most));
  };
  if (call.forecast) {
    call.forecast->workspace_bytes = evened(tuning::kMostWaveBytes) * bytes;
    return true;
  }
  if (call.workspace_bytes < bytes) return false;
  const int64_t size = evened(call.workspace_bytes);
  for (int64_t first = 0; first < call.batch; first += size) {
    run(Wave(call, first, std::min(size, call.batch - first), call.batch % size == 0, bytes));
  }
  return true;
}

template <int kMostThreads, class Body>
__global__ void __launch_bounds__(kMostThreads)
    RunParts(const __grid_constant__ Body body, const BlockTeam team, int parts) {
  body(team, blockIdx.x / parts, blockIdx.x % parts);
}

// Calls body(team, member, part) with a block for each part of each member.
template <int kMostThreads = tuning::kMostTeamThreads, class Body>
void ForEachPart(const Wave& wave, const Grid& each, const Body& body) {
  wave.Launch(RunParts<kMostThreads, Body>, each, body, BlockTeam{{each.threads, 1}},
              static_cast<int>(each.blocks));
}

// One block, with a thread for each of so many items if it can.
inline Grid OneBlock(int items, size_t shared_bytes = 0) {
  const int threads = std::clamp<int64_t>(CeilDiv(items, 32) * 32, 32, tuning::kMostTeamThreads);
  return {1, threads, shared_bytes};
}

// Like ShareEntries, with neighbouring threads on neighbouring entries of `stack`.
template <class T, class Body>
__device__ __forceinline__ void ShareEntriesOf(const BlockTeam& team, const Stack<T>& stack,
                                               int rows, int columns, Body&& body) {
  if (stack.RowsAreContiguous()) {
    ShareEntries(team, rows, columns, body);
  } else {
    ShareEntries(team, columns, rows, [&](int j, int i) { body(i, j); });
  }
}

// A warp takes 4 rows by 8 columns at a time, which suits transposed views too.
template <class T, class Value>
__global__ void __launch_bounds__(256)
    AssignTile(const __grid_constant__ Value value, const __grid_constant__ Stack<T> to, int rows,
               int columns, int32_t* status) {
  const int across = (columns + 31) / 32, tiles = (rows + 31) / 32 * across;
  const int member = blockIdx.x / tiles, tile = blockIdx.x % tiles;
  const int i = tile / across * 32 + threadIdx.x / 8, j = tile % across * 32 + threadIdx.x % 8;
  if (i >= rows) return;
  T values[4] = {};
  For(0, Fixed<4>{}, [&](int c) {
    if (j + 8 * c < columns) values[c] = value(member, i, j + 8 * c);
  });
  const Matrix<T> target = to.Of(member);
  RealOf<T> probe{};
  For(0, Fixed<4>{}, [&](int c) {
    if (j + 8 * c < columns) target(i, j + 8 * c) = values[c];
    probe += ZeroIfFinite(values[c]);
  });
  if (status && probe != 0) status[member] = kStatusNonFinite;
}

// Sets entry (i, j) to value(member, i, j). A value that is not finite goes into `status`, if
// given.
template <class T, class Value>
void Assign(const Wave& wave, const Stack<T>& to, int rows, int columns, const Value& value,
            int32_t* status = nullptr) {
  wave.Launch(AssignTile<T, Value>, {CeilDiv(rows, 32) * CeilDiv(columns, 32), 256}, value, to,
              rows, columns, status);
}

}  // namespace jaxkernels::blocked
