// Adds a fused kernel's members together, in an order that depends only on the plan.
#include "algorithms/core/matrix.h"
#include "host/fused/transfer.h"
#include "host/lanes/simd.h"

namespace jaxkernels::fused {
namespace {

template <class S>
struct Adder {
  using V = Lanes<S>;
  static constexpr int kWidth = sizeof(V) / sizeof(S);

  // The sums of adjacent lanes: first a's, then b's.
  static JK_INLINE V Pairs(V a, V b) {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) JK_LAMBDA {
#ifdef __clang__
      return __builtin_shufflevector(a, b, 2 * kLane...) +
             __builtin_shufflevector(a, b, 2 * kLane + 1 ...);
#else
      using Indices = decltype(a < b);
      return __builtin_shuffle(a, b, Indices{2 * kLane...}) +
             __builtin_shuffle(a, b, Indices{2 * kLane + 1 ...});
#endif
    }(std::make_integer_sequence<int, kWidth>());
  }

  // Folds `kCount` rows into one vector, in which each has kWidth / kCount partial sums.
  template <int kCount, class Row>
  static JK_INLINE V Fold(int64_t first, const Row& row) {
    if constexpr (kCount == 1) {
      return row(first);
    } else {
      return Pairs(Fold<kCount / 2>(first, row), Fold<kCount / 2>(first + kCount / 2, row));
    }
  }

  // Adds rows from `i` on to their totals, kCount at a time, and then what is left.
  template <int kCount, class Row>
  static JK_INLINE void AddRows(S* totals, int64_t i, int64_t entries, const Row& row) {
    for (; i + kCount <= entries; i += kCount) {
      V sums = Fold<kCount>(i, row), before{};
      if constexpr (kCount < kWidth) {
        for (int count = kCount; count < kWidth; count *= 2) sums = Pairs(sums, sums);
      }
      memcpy(&before, totals + i, kCount * sizeof(S));
      sums += before;
      memcpy(totals + i, &sums, kCount * sizeof(S));
    }
    if constexpr (kCount > 1) AddRows<(kCount + 3) / 4>(totals, i, entries, row);
  }

  static void Run(const Step& step, const Frame& frame) noexcept {
    const auto& sum = static_cast<const Sum&>(step);
    const S* const array = reinterpret_cast<const S*>(sum.place.In(frame));
    S* const totals = static_cast<S*>(frame.buffers[sum.buffer]) + frame.chunk * sum.entries;
    const int64_t width = sum.width, members = frame.members;
    for (int first = 0; first < members; first += kWidth) {
      S ranks[kWidth];
      For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA { ranks[lane] = lane; });
      const auto is_member = BitCast<V>(ranks) < static_cast<S>(members - first);
      AddRows<kWidth>(totals, 0, sum.entries, [&](int64_t i) JK_LAMBDA {
        return is_member ? *reinterpret_cast<const V*>(array + i * width + first) : V{};
      });
    }
  }
};

}  // namespace

template <>
Step::Function SumInLanes<kIsa>(bool floating, int64_t entry_bytes) {
  if (floating) return entry_bytes == 4 ? Adder<float>::Run : Adder<double>::Run;
  return entry_bytes == 4 ? Adder<uint32_t>::Run : Adder<uint64_t>::Run;
}

}  // namespace jaxkernels::fused
