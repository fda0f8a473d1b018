// LU of a panel one vector wide. It is transposed first, so that a search or an update takes a
// vector of rows at a time.
#pragma once

#include "host/lanes/rows.h"

namespace jaxkernels::inline JK_ISA {

template <class S>
class LuPanel {
  using V = Lanes<S>;
  static constexpr int kWidth = kWidthOf<V>;
  // Rows are not exchanged here. Each has a key: its place after the exchanges so far, times this,
  // plus its place before them. A row that has been a pivot has an infinite key.
  static constexpr int kKeyBase = 1024;
  static_assert(kLargestInRows <= kKeyBase);

 public:
  explicit LuPanel(int vectors) : squares_(vectors * kWidth), keys_(vectors) {}

  // For the rows from diagonal square j down. It notes their `pivots`, and leaves the exchanges to
  // the caller. Returns false, at once, for a pivot whose reciprocal is not a normal number.
  JK_OUTLINE bool Factor(const RowMatrix<S>& a, int n, int j, S* pivots, Lookahead& ahead) const {
    const int first = j * kWidth, count = RowMatrix<S>::VectorsFor(n - first);
    V* const squares = squares_.data();
    V* const keys = keys_.data();
    V largest{}, next_key = LaneNumbers<V>() * (kKeyBase + 1);
    for (int v = 0; v < count; ++v, next_key += kWidth * (kKeyBase + 1)) {
      a.ReadColumns(squares + v * kWidth, j + v, j);
      largest = Max(Abs(squares[v * kWidth]), largest);
      keys[v] = next_key;
    }
    bool good = true, in_order = true;
    For(0, Fixed<kWidth>{}, [&](int c) JK_LAMBDA {
      if (first + c >= n || !good) return;
      // A search is a long chain, which a dominant matrix is spared.
      Pivot pivot{Abs(Splat<V>(LaneAt(squares[c], c))), Splat<V>(c * (kKeyBase + 1))};
      in_order = in_order && !Any<V>(largest > pivot.size);
      if (!in_order) pivot = Search(squares + c, keys, count, largest);
      good = pivot.size[0] >= Limits<S>::kMin && pivot.size[0] <= 1 / Limits<S>::kMin;
      if (!good) return;
      const unsigned key = in_order ? c * (kKeyBase + 1) : static_cast<int>(pivot.key[0]);
      const unsigned place = key / kKeyBase, row = key % kKeyBase;
      pivots[first + c] = first + static_cast<int>(place);
      const S* const entries = &LaneAt(squares[row / kWidth * kWidth], row % kWidth);
      V top[kWidth];
      For(c, Fixed<kWidth>{}, [&](int i) JK_LAMBDA { top[i] = Splat<V>(entries[i * kWidth]); });
      const V inverse = TimesSignOf(1 / pivot.size, top[c]);
      const V moved = Splat<V>(static_cast<int>(place - c) * kKeyBase);
      largest = V{};
      for (int v = 0; v < count; ++v) {
        V* const square = squares + v * kWidth;
        const V own = Select(keys[v] == pivot.key, Infinity<V>(), keys[v]);
        const Mask<V> below = own < Infinity<V>();
        keys[v] = Select(own < Splat<V>((c + 1) * kKeyBase), own + moved, own);
        const V multiplier = Select(below, square[c] * inverse, V{});
        square[c] = Select(below, multiplier, square[c]);
        if (c + 1 == kWidth) continue;
        square[c + 1] = MinusProduct(square[c + 1], multiplier, top[c + 1]);
        largest = Max(Select(below, Abs(square[c + 1]), V{}), largest);
        For(c + 2, Fixed<kWidth>{},
            [&](int i) JK_LAMBDA { square[i] = MinusProduct(square[i], multiplier, top[i]); });
      }
      ahead.Advance();
    });
    for (int v = 0; v < count; ++v) a.WriteColumns(squares + v * kWidth, j + v, j);
    return good;
  }

 private:
  struct Pivot {
    V size, key;  // In every lane.
  };

  // The first of the largest entries. `largest` has each lane's. If overflow has left only NaN, the
  // size is 0 and the key infinite.
  static JK_INLINE Pivot Search(const V* column, const V* keys, int count, V largest) {
    const V size = AcrossLanes(largest, [](V x, V y) JK_LAMBDA { return Max(x, y); });
    V key = Infinity<V>();
    for (int v = 0; v < count; ++v) {
      key = Min(Select(Abs(column[v * kWidth]) == size, keys[v], Infinity<V>()), key);
    }
    return {size, AcrossLanes(key, [](V x, V y) JK_LAMBDA { return Min(x, y); })};
  }

  const Scratch<V> squares_, keys_;
};

}  // namespace jaxkernels::inline JK_ISA
