// The library's operations for one member, with its loops rolled and its arrays on a thread's stack
// or in a team's shared memory. routines.h has quicker forms of the smallest.
#pragma once

#include "algorithms/core/plan.h"
#include "cuda/fused/device/team.h"

namespace jaxkernels::fused {

template <class Operation, class R>
struct Planned {
  Operation operation;
  Needs<R> needs;  // Its loads are never overwritten, if the operation reads them as an Input.
  Passage<R> second_loads[Shapes::kMaxBuffers];
};

template <class Make, class T, class Describe>
constexpr auto MakePlan(Placement placement) {
  const Shapes shapes = Describe{}();
  Plan<T> plan(shapes, placement);
  const auto operation = Make{}(plan);
  // An operand cannot be read in place, where its members are interleaved. It gets an array of its
  // own, beside any that the operation asked for.
  const Needs<RealOf<T>> asked = plan.Finish();
  Planned<decltype(operation), RealOf<T>> planned{operation, {}, {}};
  for (int i = 0; i < shapes.num_operands; ++i) {
    if (asked.loads[i].rows != 0 && !(asked.in_place >> i & 1)) continue;
    planned.second_loads[i] = asked.loads[i];
    plan.Operand(i);
  }
  planned.needs = plan.Finish();
  return planned;
}

template <class Make, class T, class Describe, int kThreads, int kTeams>
struct PlannedCall {
  static constexpr auto kPlanned = MakePlan<Make, T, Describe>({kThreads, kTeams});
  static constexpr int kOperands = Describe{}().num_operands;
  static_assert(!kPlanned.needs.mistake && !kPlanned.needs.too_large);
};

template <class R, int kOperands>
struct Work {
  u8* memory;
  int team;  // Among those that share it.
  Array<R> operands[kOperands];

  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Array<Entry>& array) const {
    return {reinterpret_cast<Entry*>(memory + array.offset + team * array.pitch), array.stride};
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Output<Entry>& output) const {
    return (*this)(output.array);
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Input<Entry>& input) const {
    const Array<R> copy = operands[input.index];
    return (*this)(Array<Entry>{copy.offset, copy.stride / input.extent.parts, copy.pitch, false});
  }
};

template <int kRows, int kLength, class Team, class Body>
JK_INLINE void ShareCopying(const Team& team, Body body) {
  if constexpr (Team::kAlone) {
#pragma unroll(kLength < 8 ? 4 : 1)
    for (int i = 0; i < kRows; ++i) {
#pragma unroll 8
      for (int j = 0; j < kLength; ++j) body(i, j);
    }
  } else if constexpr (kLength > 0) {
#pragma unroll 4
    for (u32 i = team.Rank(); i < kRows * kLength; i += team.Size()) body(i / kLength, i % kLength);
  }
}

// Copies the arrays from number kIndex on: the operands to the work, or the results from it.
template <class Call, bool kOperands, int kIndex = 0, class R, int kCount>
JK_INLINE void Pass(const auto& team, Work<R, kCount>& work, auto array, auto... rest) {
  if constexpr ((kIndex < kCount) == kOperands) {
    constexpr Passage<R> kPassage = kOperands ? Call::kPlanned.needs.loads[kIndex]
                                              : Call::kPlanned.needs.stores[kIndex - kCount];
    constexpr int kLength = kPassage.length;
    constexpr bool kIntegers = kPassage.integers;
    constexpr Passage<R> kSecond = kOperands ? Call::kPlanned.second_loads[kIndex] : Passage<R>{};
    constexpr bool kTwice = kSecond.rows != 0;
    if constexpr (kOperands) work.operands[kIndex] = kPassage.array;
    const Matrix<R> own = work(kPassage.array), second = work(kSecond.array);
    ShareCopying<kPassage.rows, kLength>(team, [&](int i, int j) {
      auto& entry = array[i * kLength + j];
      if constexpr (kOperands) {
        own(i, j) = kIntegers ? static_cast<i32>(entry) : static_cast<R>(entry);
        if constexpr (kTwice) second(i, j) = own(i, j);
      } else if constexpr (kIntegers) {
        entry = static_cast<i32>(own(i, j));
      } else {
        entry = own(i, j);
      }
    });
  }
  if constexpr (sizeof...(rest) > 0) Pass<Call, kOperands, kIndex + 1>(team, work, rest...);
}

template <class Call, class T>
JK_INLINE void RunIn(u8* memory, int index, const auto& team, auto... arrays) {
  constexpr auto kOperation = Call::kPlanned.operation;
  Work<RealOf<T>, Call::kOperands> work{memory, index, {}};
  Pass<Call, true>(team, work, arrays...);
  team.Sync();
  kOperation.Run(team, work);
  team.Sync();
  Pass<Call, false>(team, work, arrays...);
}

// One lambda makes the operation from a plan, and the other returns the call's Shapes. The arrays
// are row-major, of real numbers.
template <class T, class Make, class Describe>
JK_INLINE void RunOnStack(Make, Describe, auto... arrays) {
  using Call = PlannedCall<Make, T, Describe, 1, 1>;
  alignas(16) u8 stack[Call::kPlanned.needs.bytes];
  RunIn<Call, T>(stack, 0, SerialTeam{}, arrays...);
}

// `scratch` has kRoom bytes for each member. That is an estimate, so it may not do.
template <class T, int kWidth, int kRoom, class Make, class Describe>
JK_INLINE void RunInTeam(Make make, Describe describe, u8* scratch, auto... arrays) {
  using Call = PlannedCall<Make, T, Describe, kLanes / kWidth, kWidth>;
  if constexpr (Call::kPlanned.needs.bytes <= kRoom) {
    RunIn<Call, T>(scratch, Lane() % kWidth, MemberTeam<kWidth>{}, arrays...);
  } else if (Rank<kWidth>() == 0) {
    RunOnStack<T>(make, describe, arrays...);
  }
  __syncwarp();
}

}  // namespace jaxkernels::fused
