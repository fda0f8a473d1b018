// Accumulating the rotations of a QR iteration into its vectors.
#pragma once

#include "algorithms/core/team.h"
#include "algorithms/steps/rotation.h"

namespace jaxkernels::inline JK_ISA {

// A sweep rotates the pairs (i, i + 1) for i in [first, last).
struct SweepSpan {
  int first, last;
};

inline constexpr int kLoggedSweeps = 16;

// Collects sweeps of rotations on adjacent columns, and applies many sweeps to a few rows at a
// time, which stay in the first cache meanwhile. A team's first thread does the collecting.
template <class V>
class RotationLog {
 public:
  // `z` is an n by n identity, or has null data to discard the rotations. There are kLoggedSweeps
  // `spans`, and rows of `rotations`.
  JK_INLINE RotationLog(Matrix<V> z, int n, Matrix<Rotation<V>> rotations, SweepSpan* spans)
      : z_(z), n_(n), rotations_(rotations), spans_(spans) {}

  JK_INLINE int Room() const { return kLoggedSweeps - pending_; }

  // Where to put a sweep over columns `first` to `last`: entry i rotates columns i and i + 1.
  JK_INLINE Rotation<V>* NewSweep(int first, int last) {
    if (z_.data == nullptr) return rotations_.data;
    spans_[pending_] = {first, last};
    return &rotations_(pending_++, 0);
  }

  template <class Team>
  JK_OUTLINE void Flush(const Team& team) {
    pending_ = team.Reduce(pending_, Larger{});
    if (pending_ == 0) return;
    ForEach(team, 0, (n_ + kRows - 1) / kRows, [&](int block) JK_LAMBDA {
      WithFixed<1, kRows>(Min(n_ - block * kRows, +kRows),
                          [&](auto rows) JK_LAMBDA { RotateRows(block * kRows, rows); });
    });
    applied_ += pending_;
    pending_ = 0;
  }

 private:
  static constexpr int kRows = kOnGpu ? 1 : 4;

  template <int kCount>
  JK_INLINE void RotateRows(int row, Fixed<kCount> rows) const {
    const Matrix<V> z = z_.From(row, 0);
    for (int sweep = 0; sweep < pending_; ++sweep) {
      // Each sweep fills in one more diagonal below the main one.
      const int first = Max(spans_[sweep].first, row - applied_ - sweep - 1);
      const int last = spans_[sweep].last;
      if (first >= last) continue;
      const Rotation<V>* const rotations = &rotations_(sweep, 0);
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

  Matrix<V> z_;
  int n_, pending_ = 0, applied_ = 0;
  Matrix<Rotation<V>> rotations_;
  SweepSpan* spans_;
};

// The iterations are real, so they rotate only the real parts of the vectors. Null if unwanted.
template <class T>
JK_INLINE Matrix<RealOf<T>> RealParts(Matrix<T> a, bool wanted) {
  constexpr int kParts = kIsComplex<T> ? 2 : 1;
  return {wanted ? reinterpret_cast<RealOf<T>*>(a.data) : nullptr, a.row_stride * kParts,
          a.column_stride * kParts};
}

}  // namespace jaxkernels::inline JK_ISA
