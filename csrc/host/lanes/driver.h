// The Host driver, which runs any operation at any size with a member in each lane.
#pragma once

#include <array>

#include "host/lanes/batch.h"
#include "host/operation.h"

namespace jaxkernels::inline JK_ISA {

// One thread's arrays, and the group of members that is in them.
template <class V>
class LaneWork {
  using Scalar = LaneScalar<V>;

 public:
  LaneWork(const Call& call, std::byte* memory, Group<V> group)
      : call_(call), memory_(memory), group_(group) {}

  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Array<Entry>& array) const {
    return {reinterpret_cast<Entry*>(memory_ + array.offset), array.stride};
  }
  template <class Entry>
  JK_INLINE Matrix<Entry> operator()(const Output<Entry>& output) const {
    return (*this)(output.array);
  }
  template <class Entry>
  Matrix<Entry> operator()(const Input<Entry>& input) const {
    Load(input.index, input.passage);
    const Matrix<V> reals = (*this)(input.passage.array);
    return {reinterpret_cast<Entry*>(reals.data), reals.row_stride / (kIsComplex<Entry> ? 2 : 1)};
  }

  JK_OUTLINE void Load(int index, const Passage<V>& passage) const {
    const auto [array, rows, length, integers] = passage;
    const Buffer& buffer = call_.operands[index];
    const Matrix<V> to = (*this)(array);
    const ptrdiff_t size = ptrdiff_t{rows} * length;
    if (!integers) return Move(passage, group_.template InShared<Scalar>(buffer, size));
    const auto from = group_.template InShared<int32_t>(buffer, size);
    for (int lane = 0; lane < kWidthOf<V>; ++lane) {
      ShareEntries(SerialTeam{}, rows, length,
                   [&](int i, int j) { LaneAt(to(i, j), lane) = from.at[lane][i * length + j]; });
    }
  }

  JK_OUTLINE void Store(int index, const Passage<V>& passage) const {
    const auto [array, rows, length, integers] = passage;
    const Buffer& buffer = call_.results[index];
    const Matrix<V> from = (*this)(array);
    const ptrdiff_t size = ptrdiff_t{rows} * length;
    if (!integers) return Move(passage, group_.In(buffer.As<Scalar>(), size));
    if (size == 1) return group_.Store(buffer.As<int32_t>(), from[0]);
    for (int i = 0; i < rows; ++i) {
      UnpackIntegers(group_.In(buffer.As<int32_t>(), size) + i * length, &from(i, 0), length);
    }
  }

  // For a loop that waits on its own arithmetic. Returns a function whose call number i fetches the
  // i-th `Entry` of this group's first result, and of the next group's first kOperands operands.
  template <class Entry, int kOperands>
  JK_INLINE auto Prefetcher() const {
    const auto address = [](const Buffer& buffer, const Extent& extent, int64_t member) {
      return reinterpret_cast<uintptr_t>(buffer.data) +
             member * extent.Entries() * extent.parts * sizeof(Scalar);
    };
    std::array<uintptr_t, kOperands + 1> starts;
    for (int i = 0; i < kOperands; ++i) {
      const int64_t next = call_.operands[i].Entry(group_.first + kWidthOf<V>);
      starts[i] = address(call_.operands[i], call_.operand_extents[i], next);
    }
    starts[kOperands] = address(call_.results[0], call_.result_extents[0], group_.first);
    return [starts](int i) JK_LAMBDA {
      for (const uintptr_t start : starts) {
        __builtin_prefetch(reinterpret_cast<const void*>(start + i * sizeof(Entry)), 0, 2);
      }
    };
  }

 private:
  template <class S>
  JK_INLINE void Move(const Passage<V>& passage, const Members<S>& members) const {
    const Matrix<V> array = (*this)(passage.array);
    const int rows = passage.rows, length = passage.length;
    // For so few numbers, a call would cost as much as moving them.
    if (const int size = rows * length; size < 16 && array.row_stride == length) {
      return packing::MoveRun(array.data, members, 0, size);
    }
    packing::Move(array, members, length, rows, length, Part::kAll);
  }

  const Call& call_;
  std::byte* memory_;
  Group<V> group_;
};

// `Operation` is over the lanes of S. Its constructor takes the plan, then the `arguments`.
template <class S, class Operation, class... Arguments>
void RunOperationOf(const Call& call, const Arguments&... arguments) {
  using V = RealOf<Lanes<S>>;
  if (call.HasEmptyResults()) return;
  Plan<Lanes<S>> plan(call);
  const Operation operation(plan, arguments...);
  const Needs<V>& needs = CheckedNeeds(plan);
  const double cost = Nanoseconds(call.dtype, 2.0 * needs.bytes / sizeof(Lanes<S>), needs.products);
  ForEachShare<V>(*call.threads, call.batch, cost, [&](Groups<V> groups) {
    const Scratch<std::byte> memory(needs.bytes);
    for (const Group<V> group : groups) {
      const LaneWork<V> work(call, memory.data(), group);
      for (int i = 0; i < call.num_operands; ++i) {
        if (needs.loads[i].rows > 0) work.Load(i, needs.loads[i]);
      }
      operation.Run(SerialTeam{}, work);
      for (int i = 0; i < call.num_results; ++i) {
        if (needs.stores[i].rows > 0) work.Store(i, needs.stores[i]);
      }
    }
  });
}

template <const Spec& kSpec, template <class> class Operation, class... Arguments>
void RunOperation(const Call& call, const Arguments&... arguments) {
  WithElementOf<kSpec>(
      call.dtype, [&]<class S>() { RunOperationOf<S, Operation<Lanes<S>>>(call, arguments...); });
}

}  // namespace jaxkernels::inline JK_ISA
