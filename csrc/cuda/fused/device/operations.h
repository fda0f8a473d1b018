// The library's operations for one member, with its loops rolled and its arrays on the
// thread's stack. routines.h has quicker forms of the smallest.
#pragma once

#include "algorithms/core/plan.h"
#include "cuda/fused/device/group.h"

namespace jaxkernels::fused {

template <class Operation, class R>
struct Planned {
  Operation operation;
  Needs<R> needs;
};

template <class Make, class T, class Describe>
constexpr auto PlanOnStack() {
  const Shapes shapes = Describe{}();
  Plan<T> plan(shapes);
  const auto operation = Make{}(plan);
  // An operand cannot be read in place, where its lanes are interleaved.
  const Needs<RealOf<T>> asked = plan.Finish();
  for (int i = 0; i < shapes.num_operands; ++i) {
    if (asked.loads[i].rows == 0) plan.Operand(i);
  }
  return Planned<decltype(operation), RealOf<T>>{operation, plan.Finish()};
}

template <class R, int kOperands>
struct StackWork {
  u8* stack;
  Array<R> operands[kOperands];

  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Array<Entry>& array) const {
    return {reinterpret_cast<Entry*>(stack + array.offset), array.stride};
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Output<Entry>& output) const {
    return (*this)(output.array);
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Input<Entry>& input) const {
    const Array<R> copy = operands[input.index];
    return (*this)(Array<Entry>{copy.offset, copy.stride / input.extent.parts, 0, false});
  }
};

// Copies the arrays from number kIndex on: the operands to the stack, or the results from it.
template <class Call, bool kOperands, int kIndex = 0, class R, int kCount>
JK_INLINE void Pass(StackWork<R, kCount>& work, auto array, auto... rest) {
  if constexpr ((kIndex < kCount) == kOperands) {
    constexpr Passage<R> kPassage = kOperands ? Call::kPlanned.needs.loads[kIndex]
                                              : Call::kPlanned.needs.stores[kIndex - kCount];
    if constexpr (kOperands) work.operands[kIndex] = kPassage.array;
    const Matrix<R> own = work(kPassage.array);
#pragma unroll(kPassage.length < 8 ? 4 : 1)
    for (int i = 0; i < kPassage.rows; ++i) {
#pragma unroll 8
      for (int j = 0; j < kPassage.length; ++j) {
        auto& entry = array[i * kPassage.length + j];
        if constexpr (kOperands) {
          own(i, j) = kPassage.integers ? static_cast<i32>(entry) : static_cast<R>(entry);
        } else if constexpr (kPassage.integers) {
          entry = static_cast<i32>(own(i, j));
        } else {
          entry = own(i, j);
        }
      }
    }
  }
  if constexpr (sizeof...(rest) > 0) Pass<Call, kOperands, kIndex + 1>(work, rest...);
}

template <class Make, class T, class Describe>
struct StackCall {
  static constexpr auto kPlanned = PlanOnStack<Make, T, Describe>();
  static_assert(!kPlanned.needs.mistake && !kPlanned.needs.too_large);
};

// One lambda makes the operation from a plan, and the other returns the call's Shapes. The arrays
// are row-major, of real numbers.
template <class T, class Make, class Describe>
JK_INLINE void RunOnStack(Make, Describe, auto... arrays) {
  using Call = StackCall<Make, T, Describe>;
  constexpr auto kOperation = Call::kPlanned.operation;
  alignas(16) u8 stack[Call::kPlanned.needs.bytes];
  StackWork<RealOf<T>, Describe{}().num_operands> work{stack, {}};
  Pass<Call, true>(work, arrays...);
  kOperation.Run(SerialTeam{}, work);
  Pass<Call, false>(work, arrays...);
}

}  // namespace jaxkernels::fused
