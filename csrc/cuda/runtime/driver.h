// The CUDA driver, which runs any operation at any size: in shared memory as far as that goes, and
// with its largest arrays in the workspace beyond.
#pragma once

#include <bit>

#include "cuda/runtime/operation_kernels.h"
#include "registry/dispatch.h"

namespace jaxkernels::inline JK_ISA {
namespace driver {

// The fewest threads that keep the GPU full, of those that the operation can keep busy.
template <class R>
int TeamSize(const Needs<R>& needs, int64_t batch, const Device& device) {
  const int64_t most =
      needs.width <= 32 ? std::bit_ceil<unsigned>(needs.width) : CeilDiv(needs.width, 32) * 32;
  const int bytes_a_thread =
      tuning::BytesAThread(sizeof(R), needs.sharing == Sharing::kRepeatsWork);
  const int64_t wanted =
      std::max(CeilDiv(needs.bytes, bytes_a_thread),
               CeilDiv(device.multiprocessors * tuning::kFewestThreadsAMultiprocessor, batch));
  return std::min<int64_t>({most, std::bit_ceil<unsigned>(std::min<int64_t>(wanted, INT_MAX)),
                            tuning::kMostTeamThreads});
}

// The largest array that is not yet spilled, and of equals the last.
template <class R>
int NextToSpill(const Needs<R>& needs, unsigned spilled) {
  int largest = -1;
  for (int i = 0; i < needs.arrays; ++i) {
    if (spilled >> i & 1) continue;
    if (largest < 0 || needs.array_bytes[i] >= needs.array_bytes[largest]) largest = i;
  }
  return largest;
}

// measure(placement) gives an operation's Needs.
template <class R, class Measure>
Placement Place(const Measure& measure, int64_t batch, const Device& device, bool may_be_alone) {
  const int64_t room = device.dynamic_shared_bytes;
  // As many as make a whole block, if they fit, or else a warp.
  const auto teams_for = [&](int size, int64_t bytes) {
    return (bytes * tuning::kBlockThreads <= room * size ? tuning::kBlockThreads : 32) / size;
  };
  if (const auto alone = measure(Placement{}); may_be_alone) {
    if (alone.bytes <= tuning::MostBytesAlone(sizeof(R))) return {1, teams_for(1, alone.bytes)};
    if (alone.width == 1 && alone.bytes <= tuning::kMostSerialBytes) {
      const int64_t members = std::min(room / alone.bytes, CeilDiv(batch, device.multiprocessors));
      const int warps = tuning::kSerialWarpsAMultiprocessor;
      return {1, static_cast<int>(std::clamp<int64_t>(members / warps, 1, 32))};
    }
  }
  Placement placement{32, 1, true, 0};
  placement.team_size = TeamSize(measure(placement), batch, device);
  while (placement.team_size < 32 && measure(placement).bytes * (32 / placement.team_size) > room) {
    placement.team_size *= 2;
  }
  auto needs = measure(placement);
  while (needs.bytes > room) {
    placement.spilled |= 1u << NextToSpill(needs, placement.spilled);
    needs = measure(placement);
  }
  if (placement.team_size <= 32 && !placement.spilled) {
    placement.teams = teams_for(placement.team_size, needs.bytes);
  }
  return placement;
}

template <class R>
Job<R> MakeJob(const Call& call, const Needs<R>& needs) {
  const auto link = [](const Buffer& buffer, const Passage<R>& passage) {
    return Link<R>{buffer, passage, {passage.rows, passage.length}};
  };
  Job<R> job{call.batch, call.num_operands, call.num_results, {}, {}, {}};
  for (int i = 0; i < call.num_operands; ++i)
    job.operands[i] = link(call.operands[i], needs.loads[i]);
  for (int i = 0; i < call.num_results; ++i)
    job.results[i] = link(call.results[i], needs.stores[i]);
  return job;
}

template <bool kAllKernels, class S, class Operation, class... Arguments>
void Run(const Call& call, const Arguments&... arguments) {
  using R = RealOf<S>;
  if (call.HasEmptyResults()) return;
  const auto measure = [&](Placement placement) {
    Plan<S> plan(call, placement);
    [[maybe_unused]] const Operation operation(plan, arguments...);
    return CheckedNeeds(plan);
  };
  const Placement placement = Place<R>(measure, call.batch, DeviceFor(call), kAllKernels);
  Plan<S> plan(call, placement);
  const Operation operation(plan, arguments...);
  const Needs<R>& needs = CheckedNeeds(plan);
  Job<R> job = MakeJob(call, needs);
  const OperationTeam team{{placement.team_size, placement.teams}};
  Grid grid = team.GridFor(call.batch, needs.bytes);
  if constexpr (kAllKernels) {
    if (!placement.outputs_in_place) {
      grid.threads = std::max(grid.threads, 32);
      return Launch(RunByThread<Operation, R>, call, grid, operation, job, placement.teams);
    }
    if (!placement.spilled)
      return Launch(RunByTeam<Operation, R>, call, grid, operation, job, team);
  }
  if (placement.spilled) job.slots = FindSlots(grid, call, needs.spilled_bytes);
  Launch(RunAnywhere<Operation, R>, call, grid, operation, job, team);
}

}  // namespace driver

// The operation's constructor takes the plan, then the `arguments`.
template <const Spec& kSpec, template <class> class Operation, class... Arguments>
void RunOperation(const Call& call, const Arguments&... arguments) {
  WithElementOf<kSpec>(call.dtype,
                       [&]<class S>() { driver::Run<true, S, Operation<S>>(call, arguments...); });
}

// The same with a third of the code, for an operation whose common sizes have tuned kernels.
template <const Spec& kSpec, template <class> class Operation, class... Arguments>
void RunOperationInOneKernel(const Call& call, const Arguments&... arguments) {
  WithElementOf<kSpec>(call.dtype,
                       [&]<class S>() { driver::Run<false, S, Operation<S>>(call, arguments...); });
}

}  // namespace jaxkernels::inline JK_ISA
