// Moves a fused kernel's members. A row of its array is one or more vectors, called blocks.
#include "host/fused/transfer.h"
#include "host/lanes/batch.h"

namespace jaxkernels::fused {
namespace {

// In all of these, S is an entry of the buffer, and const if it is read.
template <class S>
using Entry = std::remove_const_t<S>;

template <class S>
JK_INLINE void Copy(Entry<S>* array, S* buffer, size_t bytes) {
  if constexpr (std::is_const_v<S>) {
    memcpy(array, buffer, bytes);
  } else {
    memcpy(buffer, array, bytes);
  }
}

// Calls body(offset in the array, offset in the member) for each inner run.
template <class Body>
JK_OUTLINE void WalkRuns(const Run* run, const Run* end, int64_t to, int64_t from,
                         const Body& body) {
  const Run outer = *run;
  for (int64_t i = 0; i < outer.extent; ++i, to += outer.array_stride, from += outer.stride) {
    run + 1 == end ? body(to, from) : WalkRuns(run + 1, end, to, from, body);
  }
}

template <class Body>
JK_INLINE void ForEachInnerRun(const Transfer& transfer, const Body& body) {
  const auto& runs = transfer.outer_runs;
  if (runs.empty()) return body(0, 0);
  WalkRuns(runs.data(), runs.data() + runs.size(), 0, 0, Body(body));
}

// The members are adjacent, so a row of the array is a piece of the buffer.
template <class S>
JK_INLINE void CopyRows(const Transfer& transfer, Entry<S>* array, S* first) {
  const Run inner = transfer.inner;
  const size_t row_bytes = transfer.width * sizeof(S);
  ForEachInnerRun(transfer, [=](int64_t to, int64_t from) JK_LAMBDA {
    constexpr size_t kPiece = JK_VECTOR_BYTES ? JK_VECTOR_BYTES : 8;
    for (int64_t i = 0; i < inner.extent; ++i, to += inner.array_stride, from += inner.stride) {
      if (JK_VECTOR_BYTES || row_bytes == 8) {
        for (size_t at = 0; at < row_bytes / sizeof(S); at += kPiece / sizeof(S)) {
          Copy(array + to + at, first + from + at, kPiece);
        }
      } else if (row_bytes == sizeof(S)) {
        Copy(array + to, first + from, sizeof(S));
      } else {
        Copy(array + to, first + from, row_bytes);
      }
    }
  });
}

template <class S>
inline constexpr bool kTransposes = JK_VECTOR_BYTES > 0 && sizeof(S) >= 4;
template <class S>
inline constexpr int kBlockWidth = kTransposes<S> ? JK_VECTOR_BYTES / sizeof(S) : 1;

template <class S, int kWidth>
JK_INLINE void MoveInnerRun(Entry<S>* array, const Members<S, kWidth>& members, int64_t from,
                            Run run, [[maybe_unused]] uintptr_t& upcoming) {
  if constexpr (kTransposes<S>) {
#if JK_VECTOR_BYTES > 0
    using V = Lanes<Entry<S>>;
    const auto row = [&](int64_t i) JK_LAMBDA -> V& {
      return *reinterpret_cast<V*>(array + i * run.array_stride);
    };
    if (run.stride != 1) {
      for (int64_t i = 0; i < run.extent; ++i) {
        packing::MoveOne(row(i), members, from + i * run.stride);
      }
      return;
    }
    packing::ForEachPiece<V>(run.extent, [&](int64_t i, auto size) JK_LAMBDA {
      V rows[size.value];
      packing::FetchOnward<sizeof(rows)>(upcoming);
      if constexpr (!std::is_const_v<S>)
        For(0, size, [&](int j) JK_LAMBDA { rows[j] = row(i + j); });
      packing::MovePiece(rows, members, from + i, size);
      if constexpr (std::is_const_v<S>)
        For(0, size, [&](int j) JK_LAMBDA { row(i + j) = rows[j]; });
    });
#endif
  } else {
    for (int64_t i = 0; i < run.extent; ++i) {
      Copy(array + i * run.array_stride, members.at[0] + from + i * run.stride, sizeof(S));
    }
  }
}

// start(lane) is the address of that lane's member. The memory at `upcoming` is fetched meanwhile.
template <class S, class Start>
JK_INLINE void MoveMembers(const Transfer& transfer, Entry<S>* array, uintptr_t upcoming,
                           Start start) {
  constexpr Fixed<kBlockWidth<S>> block;
  const Run inner = transfer.inner;
  for (int first = 0, width = transfer.width; first < width; first += block) {
    ForEachInnerRun(transfer, [=, &upcoming](int64_t to, int64_t from) JK_LAMBDA {
      Members<S, block.value> members;
      For(0, block, [&](int lane) JK_LAMBDA { members.at[lane] = start(first + lane); });
      MoveInnerRun(array + first + to, members, from, inner, upcoming);
    });
  }
}

// For the last group, and for one that crosses the end of the batch's last axis.
template <class S>
JK_OUTLINE void MoveScattered(const Transfer& transfer, const Frame& frame,
                              Transfer::Position position, Entry<S>* array, S* buffer) {
  int64_t starts[kMostLanes];
  transfer.LocateLanes(frame, position, starts);
  MoveMembers<S>(transfer, array, 0,
                 [&, buffer](int lane) JK_LAMBDA { return buffer + starts[lane]; });
}

// Vector `kTo` of the transpose of the matrix of kRows rows whose scalars fill `from`.
template <int kTo, int kRows, class V, int kCount>
JK_INLINE V Transposed(const V (&from)[kCount]) {
  constexpr int kWidth = kWidthOf<V>, kColumns = kCount * kWidth / kRows;
  const auto take = [&]<int kFrom>(V gathered, Fixed<kFrom>) JK_LAMBDA {
    return Shuffle(gathered, from[kFrom], [](int lane) {
      const int at = kTo * kWidth + lane, source = at % kRows * kColumns + at / kRows;
      if (source / kWidth == kFrom) return kWidth + source % kWidth;
      return kFrom == 1 ? source % kWidth : lane;
    });
  };
  const V two = take(from[0], Fixed<1>{});
  if constexpr (kCount == 3) return take(two, Fixed<2>{});
  return two;
}

// A block of members of two or three entries, one after another, is as many whole vectors.
template <int kEntries, class S>
JK_INLINE void ShuffleMembers(const Transfer& transfer, Entry<S>* array, S* first) {
  using V = Lanes<Entry<S>>;
  constexpr int kWidth = kWidthOf<V>;
  constexpr bool kReads = std::is_const_v<S>;
  for (int lane = 0, width = transfer.width; lane < width; lane += kWidth) {
    const auto row = [&](int i) JK_LAMBDA { return array + i * width + lane; };
    const auto piece = [&](int i) JK_LAMBDA { return first + lane * kEntries + i * kWidth; };
    V from[kEntries];
    For(0, Fixed<kEntries>{},
        [&](int i) JK_LAMBDA { memcpy(&from[i], kReads ? piece(i) : row(i), sizeof(V)); });
    [&]<int... kTo>(std::integer_sequence<int, kTo...>) JK_LAMBDA {
      const V to[] = {Transposed<kTo, kReads ? kWidth : kEntries>(from)...};
      if constexpr (kReads) {
        (memcpy(row(kTo), &to[kTo], sizeof(V)), ...);
      } else {
        (memcpy(piece(kTo), &to[kTo], sizeof(V)), ...);
      }
    }(std::make_integer_sequence<int, kEntries>());
  }
}

// How a whole group's members lie in the buffer.
enum class Packing { kAdjacent, kPairs, kTriples, kAny };

template <class S, Packing kPacking>
void Move(const Step& step, const Frame& frame) noexcept {
  const auto& transfer = static_cast<const Transfer&>(step);
  auto* const array = reinterpret_cast<Entry<S>*>(transfer.place.In(frame));
  S* const buffer = static_cast<S*>(frame.buffers[transfer.buffer]);
  const int64_t stride = transfer.lanes.stride;
  const Transfer::Position position = transfer.outer_axes.empty()
                                          ? Transfer::Position{frame.first * stride, frame.first}
                                          : transfer.Locate(frame.first);
  if (position.along + transfer.width > transfer.lanes.extent) [[unlikely]] {
    return MoveScattered(transfer, frame, position, array, buffer);
  }
  S* const first = buffer + position.start;
  PrefetchAfter(first, transfer.prefetch_bytes);
  if constexpr (kPacking == Packing::kAdjacent) {
    CopyRows(transfer, array, first);
  } else if constexpr (kPacking != Packing::kAny) {
    ShuffleMembers<kPacking == Packing::kPairs ? 2 : 3>(transfer, array, first);
  } else {
    MoveMembers<S>(transfer, array, packing::NextGroup(first, transfer.prefetch_bytes),
                   [=](int lane) JK_LAMBDA { return first + lane * stride; });
  }
}

template <class S>
Step::Function ChoosePacking(const Transfer& transfer) {
  const int64_t stride = transfer.lanes.stride;
  if (stride == 1) return Move<S, Packing::kAdjacent>;
  if constexpr (kTransposes<S>) {
    if (transfer.outer_runs.empty() && transfer.inner.stride == 1 &&
        transfer.inner.extent == stride) {
      if (stride == 2) return Move<S, Packing::kPairs>;
      if (stride == 3) return Move<S, Packing::kTriples>;
    }
  }
  return Move<S, Packing::kAny>;
}

template <class S>
Step::Function Choose(const Transfer& transfer, Direction direction) {
  return (direction == Direction::kRead ? ChoosePacking<const S> : ChoosePacking<S>)(transfer);
}

}  // namespace

// Integers travel as floats, which moves and shuffles leave as they are.
template <>
Step::Function TransferInLanes<kIsa>(const Transfer& transfer, Direction direction,
                                     int64_t entry_bytes) {
  if (entry_bytes == 1) return Choose<uint8_t>(transfer, direction);
  if (entry_bytes == 2) return Choose<uint16_t>(transfer, direction);
  return (entry_bytes == 4 ? Choose<float> : Choose<double>)(transfer, direction);
}

}  // namespace jaxkernels::fused
