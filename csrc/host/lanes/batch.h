// Cutting a batch into groups of one member a lane, and sharing them among threads.
#pragma once

#include "host/lanes/pack.h"
#include "host/parallel.h"
#include "host/scratch.h"
#include "host/tuning.h"
#include "registry/dispatch.h"

namespace jaxkernels::inline JK_ISA {

// Small groups are bound by memory, and the processor's own prefetcher stops at each page's end.
template <class S>
JK_INLINE void PrefetchAfter(S* group, ptrdiff_t bytes) {
  constexpr int kDistance = PrefetchBytes(JK_VECTOR_BYTES);
  if (bytes > kDistance) return;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(group) + kDistance;
  for (ptrdiff_t line = 0; line < bytes; line += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + line), !std::is_const_v<S>);
  }
}

// Consecutive members, one for each lane of T. Where the batch runs out, the spare lanes repeat the
// last member: they read what it reads and write what it writes, so tails need no code of their
// own.
template <class T>
struct Group {
  static constexpr int kWidth = kWidthOf<T>;
  int64_t first;
  int last_lane;

  JK_INLINE int64_t Member(int lane) const { return first + Min(lane, last_lane); }

  // The group's members of a buffer that holds `size` elements for each.
  template <class S>
  JK_INLINE Members<S, kWidth> In(S* buffer, ptrdiff_t size) const {
    Members<S, kWidth> members;
    S* const start = buffer + first * size;
    if (last_lane == kWidth - 1) [[likely]] {
      if constexpr (kWidth > 1) PrefetchAfter(start, size * kWidth * sizeof(S));
      For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA { members.at[lane] = start + lane * size; });
    } else {
      For(0, Fixed<kWidth>{},
          [&](int lane) JK_LAMBDA { members.at[lane] = start + Min(lane, last_lane) * size; });
    }
    return members;
  }

  // The same for an operand that may be shared.
  template <class S>
  JK_INLINE Members<const S, kWidth> InShared(const Buffer& buffer, ptrdiff_t size) const {
    if (buffer.repeats == 1 && first + last_lane < buffer.count && buffer.step == 1) {
      return In(buffer.As<const S>(), size);
    }
    Members<const S, kWidth> members;
    for (int lane = 0; lane < kWidth; ++lane) {
      members.at[lane] = buffer.As<const S>() + buffer.Entry(Member(lane)) * size;
    }
    return members;
  }

  // Stores one number for each member: an element, or a status as int32_t.
  template <class S, class Value>
  JK_INLINE void Store(S* buffer, Value value) const {
    S converted[kWidth];
    For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA {
      if constexpr (kIsComplex<Value>) {
        converted[lane] = {LaneAt(value.re, lane), LaneAt(value.im, lane)};
      } else {
        converted[lane] = static_cast<S>(LaneAt(value, lane));
      }
    });
    if (last_lane == kWidth - 1) {
      memcpy(buffer + first, converted, sizeof(converted));
    } else {
      memcpy(buffer + first, converted, (last_lane + 1) * sizeof(S));
    }
  }
};

// One thread's share of the batch, for a range-based for loop.
template <class T>
struct Groups {
  int64_t first, stop;  // Members.

  JK_INLINE Groups begin() const { return *this; }
  JK_INLINE int64_t end() const { return stop; }
  JK_INLINE bool operator!=(int64_t end) const { return first < end; }
  JK_INLINE void operator++() { first += kWidthOf<T>; }
  JK_INLINE Group<T> operator*() const {
    return {first, static_cast<int>(Min<int64_t>(stop - first, kWidthOf<T>)) - 1};
  }
};

// Calls body(Groups<T>) on several threads. The body sets up its LaneMatrix objects, then loops.
template <class T, class Body>
void ForEachShare(ThreadPool& pool, int64_t batch, double nanoseconds_a_member, const Body& body) {
  constexpr int kWidth = kWidthOf<T>;
  ParallelFor(pool, (batch + kWidth - 1) / kWidth, nanoseconds_a_member * kWidth,
              [&](int64_t begin, int64_t end) {
                body(Groups<T>{begin * kWidth, Min(end * kWidth, batch)});
              });
}

// Calls body(n), with n as Fixed if that order has an unrolled kernel.
template <int kLargest, class Body>
JK_INLINE void WithOrder(int n, Body&& body) {
  if (n >= 2 && n <= kLargest) return WithFixed<2, kLargest>(n, body);
  body(n);
}

// Cheap algorithms unroll further, for the types and instruction sets that repay the build time.
template <class S>
inline constexpr int kLargestUnrolledCheap =
    kIsComplex<S> || JK_VECTOR_BYTES < 32 ? kLargestUnrolled : 8;

// The number 1, as Fixed if `Size` is.
template <class Size>
JK_INLINE std::conditional_t<kIsFixed<Size>, Fixed<1>, int> OneColumn(Size) {
  return Fixed<1>{};
}

// Storage for a matrix in lanes: scratch, or the stack (and so registers) if its sizes are Fixed.
template <class T, class Rows, class Columns>
class LaneMatrix {
 public:
  // An odd stride keeps a column from falling into a few cache sets.
  LaneMatrix(int rows, int columns)
      : stride_(columns < 16 ? columns : columns | 1), scratch_(rows * stride_) {}
  JK_INLINE Matrix<T> view() { return {scratch_.data(), stride_}; }

 private:
  ptrdiff_t stride_;
  Scratch<T> scratch_;
};

template <class T, int kRows, int kColumns>
class LaneMatrix<T, Fixed<kRows>, Fixed<kColumns>> {
 public:
  JK_INLINE LaneMatrix(Fixed<kRows>, Fixed<kColumns>) {}
  LaneMatrix(const LaneMatrix&) = delete;  // Else AArch64 returns it, not yet set, in registers.
  JK_INLINE Matrix<T> view() { return {entries_, kColumns}; }

 private:
  T entries_[kRows * kColumns];
};

template <class T, class Rows, class Columns>
JK_INLINE LaneMatrix<T, Rows, Columns> MakeLanes(Rows rows, Columns columns) {
  return {rows, columns};
}

// How many right-hand sides a panel holds, and the loop over panels: body(first, width).
template <class Columns>
JK_INLINE Columns PanelWidth(Columns k) {
  if constexpr (kIsFixed<Columns>) {
    return k;
  } else {
    return Min(k, kPanelColumns);
  }
}

template <class Columns, class Body>
JK_INLINE void ForEachPanel(Columns k, Body&& body) {
  if constexpr (kIsFixed<Columns>) {
    body(0, k);
  } else {
    for (int first = 0, width; first < k; first += width)
      body(first, width = PanelWidth(k - first));
  }
}

}  // namespace jaxkernels::inline JK_ISA
