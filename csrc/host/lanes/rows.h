// One real matrix at a time, with its rows in the lanes. For medium orders that beats a member in
// each lane: the work stays in a nearer cache, and exchanging rows moves whole vectors.
#pragma once

#include "algorithms/steps/product.h"
#include "host/lanes/batch.h"
#include "host/tuning.h"

namespace jaxkernels::inline JK_ISA {

// Fetches, a few lines at a time between tiles, what will be needed after the arithmetic.
class Lookahead {
 public:
  // An array may be null, or lie beyond the batch.
  Lookahead(const void* read, const void* written, size_t bytes)
      : read_(reinterpret_cast<uintptr_t>(read)),
        written_(reinterpret_cast<uintptr_t>(written ? written : read)),
        bytes_(bytes) {}

  JK_INLINE void Advance() {
    if (done_ >= bytes_) return;
    For(0, Fixed<kLinesAhead>{}, [&](int line) JK_LAMBDA {
      __builtin_prefetch(reinterpret_cast<const void*>(read_ + done_ + 64 * line), 0, 2);
      __builtin_prefetch(reinterpret_cast<const void*>(written_ + done_ + 64 * line), 0, 2);
    });
    done_ += 64 * kLinesAhead;
  }

 private:
  uintptr_t read_, written_;
  size_t bytes_, done_ = 0;
};

// Its rows and columns are padded with zeros, so that tiles may overhang.
template <class S>
class RowMatrix {
 public:
  using V = Lanes<S>;
  static constexpr int kWidth = kWidthOf<V>, kSpareRows = Max(kWidth, 8);

  RowMatrix(int rows, int columns)
      : rows_(rows), stride_(VectorsFor(columns) | 1), data_((rows + kSpareRows) * stride_) {}

  static constexpr int VectorsFor(int columns) { return (columns + kWidth - 1) / kWidth; }

  JK_INLINE Matrix<V> vectors() const { return {data_.data(), stride_}; }
  JK_INLINE Matrix<S> scalars() const {
    return {reinterpret_cast<S*>(data_.data()), stride_ * kWidth};
  }

  // Returns a sum of ZeroIfFinite over the entries.
  JK_OUTLINE V Load(const S* from, ptrdiff_t stride, int columns) const {
    const Matrix<V> to = vectors();
    const int whole = columns / kWidth, rest = columns % kWidth;
    const Mask<V> in_rest = LaneNumbers<V>() < Splat<V>(rest);
    V probe{};
    for (int i = 0; i < rows_; ++i) {
      const S* const row = from + i * stride;
      V last{}, in_row{};
      for (int j = 0; j < whole; ++j) in_row += ZeroIfFinite(to(i, j) = VectorAt(row + j * kWidth));
      if (rest > 0) {
        if ((rows_ - 1 - i) * stride >= kWidth) {  // The vector ends within the last row.
          last = Select(in_rest, VectorAt(row + whole * kWidth), V{});
        } else {
          for (int j = 0; j < rest; ++j) LaneAt(last, j) = row[whole * kWidth + j];
        }
        to(i, whole) = last;
      }
      probe += in_row + ZeroIfFinite(last);
    }
    std::fill_n(&to(rows_, 0), kSpareRows * stride_, V{});
    return probe;
  }

  JK_OUTLINE void Store(S* to, ptrdiff_t stride, int columns) const {
    const Matrix<S> from = scalars();
    for (int i = 0; i < rows_; ++i) CopyRow(to + i * stride, &from(i, 0), columns);
  }

  // The rows whose entries form vector i of the columns.
  template <class Entry>
  JK_INLINE Members<Entry> RowsAt(int i) const {
    Members<Entry> rows;
    For(0, Fixed<kWidth>{},
        [&](int lane) JK_LAMBDA { rows.at[lane] = &scalars()(i * kWidth + lane, 0); });
    return rows;
  }

  // Square (i, j), which is a vector wide, by columns.
  JK_INLINE void ReadColumns(V* columns, int i, int j) const {
    packing::MoveRun(columns, RowsAt<const S>(i), j * kWidth, Fixed<kWidth>{});
  }
  JK_INLINE void WriteColumns(V* columns, int i, int j) const {
    packing::MoveRun(columns, RowsAt<S>(i), j * kWidth, Fixed<kWidth>{});
  }

  // The last vector overlaps the one before it.
  static JK_INLINE void CopyRow(S* to, const S* from, int count) {
    if (count < kWidth) return For(0, count, [&](int j) JK_LAMBDA { to[j] = from[j]; });
    for (int j = 0; j < count - kWidth; j += kWidth) memcpy(to + j, from + j, sizeof(V));
    memcpy(to + count - kWidth, from + count - kWidth, sizeof(V));
  }

 private:
  static JK_INLINE V VectorAt(const S* entries) {
    V vector;
    memcpy(&vector, entries, sizeof(V));
    return vector;
  }

  int rows_;
  Index stride_;
  Scratch<V> data_;
};

// SubtractProduct for a matrix of scalars and rows of vectors, fetching ahead after each tile.
template <int kRows, class V, class S>
JK_OUTLINE void SubtractRows(Matrix<V> c, Matrix<S> a, Matrix<V> b, int vectors, int depth,
                             Lookahead& ahead) {
  constexpr int kColumns = kTileColumns<V>;
  c.column_stride = b.column_stride = 1;  // As they are, but the compiler must know.
  for (int j = 0; j < vectors; j += kColumns) {
    WithFixed<1, kColumns>(Min(vectors - j, kColumns), [&](auto columns) JK_LAMBDA {
      SubtractTile<kRows, columns.value, false>(c.From(0, j), a, b.From(0, j), depth);
    });
    ahead.Advance();
  }
}

// Calls body.template operator()<S>() for a real dtype, if there are vectors.
template <class Body>
void WithRealElement(DType dtype, Body&& body) {
  if constexpr (JK_VECTOR_BYTES > 0) {
    dtype == DType::kFloat32 ? body.template operator()<float>()
                             : body.template operator()<double>();
  }
}

}  // namespace jaxkernels::inline JK_ISA
