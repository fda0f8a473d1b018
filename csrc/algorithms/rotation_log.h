// Accumulating the rotations of a QR iteration into its vectors.
#pragma once

#include "algorithms/reflector.h"

namespace jaxkernels::inline JK_ISA {

// Collects sweeps of rotations on adjacent columns, and applies many sweeps to a few rows at a
// time, which stay in the first cache meanwhile.
template <class V>
class RotationLog {
 public:
  static constexpr int kSweeps = 16;

  // `z` is an n by n identity, or has null data to discard the rotations. `storage` holds
  // kSweeps * n of them.
  JK_INLINE RotationLog(Matrix<V> z, int n, Rotation<V>* storage)
      : z_(z), n_(n), storage_(storage) {}

  // Where to put a sweep over columns `first` to `last`: entry i rotates columns i and i + 1.
  JK_INLINE Rotation<V>* NewSweep(int first, int last) {
    if (z_.data == nullptr) return storage_;
    if (pending_ == kSweeps) Flush();
    spans_[pending_] = {first, last};
    return storage_ + n_ * pending_++;
  }

  JK_OUTLINE void Flush() {
    if (pending_ == 0) return;
    for (int row = 0; row < n_; row += kRows) {
      WithFixed<1, kRows>(Min(n_ - row, kRows),
                          [&](auto rows) JK_LAMBDA { RotateRows(row, rows); });
    }
    applied_ += pending_;
    pending_ = 0;
  }

 private:
  static constexpr int kRows = 4;

  template <int kCount>
  JK_INLINE void RotateRows(int row, Fixed<kCount> rows) const {
    const Matrix<V> z = z_.From(row, 0);
    for (int sweep = 0; sweep < pending_; ++sweep) {
      // Each sweep fills in one more diagonal below the main one.
      const int first = Max(spans_[sweep].first, row - applied_ - sweep - 1);
      const int last = spans_[sweep].last;
      if (first >= last) continue;
      const Rotation<V>* const rotations = storage_ + n_ * sweep;
      V carried[kCount];
      For(0, rows, [&](int r) JK_LAMBDA { carried[r] = z(r, first); });
      for (int i = first; i < last; ++i) {
        Rotation<V> rotation = rotations[i];
        For(0, rows, [&](int r) JK_LAMBDA {
          V x = carried[r], y = z(r, i + 1);
          rotation.Apply(x, y);
          z(r, i) = x;
          carried[r] = y;
        });
      }
      For(0, rows, [&](int r) JK_LAMBDA { z(r, last) = carried[r]; });
    }
  }

  struct Span {
    int first, last;
  };

  Matrix<V> z_;
  int n_, pending_ = 0, applied_ = 0;
  Rotation<V>* storage_;
  Span spans_[kSweeps];
};

}  // namespace jaxkernels::inline JK_ISA
