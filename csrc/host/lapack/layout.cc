#include "host/lapack/layout.h"

#include "host/lanes/pack.h"

namespace jaxkernels {
namespace {

// A square of sixteen bytes a side is transposed in registers.
template <class Scalar>
void TransposeScalars(Scalar* to, ptrdiff_t to_stride, const Scalar* from, ptrdiff_t from_stride,
                      int64_t rows, int64_t columns) {
  constexpr int kSide = 16 / sizeof(Scalar), kStrip = 64 / sizeof(Scalar);
  const int64_t whole_rows = rows - rows % kSide, whole_columns = columns - columns % kSide;
  // A strip of rows fills whole cache lines of the destination.
  for (int64_t strip = 0; strip < whole_rows; strip += kStrip) {
    for (int64_t j = 0; j < whole_columns; j += kSide) {
      for (int64_t i = strip; i < std::min(strip + kStrip, whole_rows); i += kSide) {
        Lanes<Scalar> square[kSide];
        for (int r = 0; r < kSide; ++r) memcpy(&square[r], from + (i + r) * from_stride + j, 16);
        packing::TransposeQuads(square);
        for (int r = 0; r < kSide; ++r) memcpy(to + (j + r) * to_stride + i, &square[r], 16);
      }
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      memcpy(to + j * to_stride + i, from + i * from_stride + j, sizeof(Scalar));
    }
  }
}

template <class Scalar>
Extreme Classify(const Scalar* values, int64_t count) {
  using V = Lanes<Scalar>;
  constexpr int kWidth = kWidthOf<V>;
  constexpr Scalar kHuge = Limits<Scalar>::kMax / 256;
  Mask<V> ordinary = V{} == V{};
  int64_t i = 0;
  for (V x; i + kWidth <= count; i += kWidth) {
    memcpy(&x, values + i, sizeof(V));
    ordinary &= Abs(x) < kHuge;
  }
  Extreme extreme = Extreme::kOrdinary;
  for (i = Any<V>(!ordinary) ? 0 : i; i < count; ++i) {
    if (std::isnan(values[i])) return Extreme::kNaN;
    if (Abs(values[i]) < kHuge) continue;
    extreme = std::max(extreme, std::isinf(values[i]) ? Extreme::kInfinite : Extreme::kHuge);
  }
  return extreme;
}

}  // namespace

void TransposeBlock(void* to, ptrdiff_t to_stride, const void* from, ptrdiff_t from_stride,
                    int64_t rows, int64_t columns, size_t element_bytes) {
  if (element_bytes == 4) {
    TransposeScalars(static_cast<float*>(to), to_stride, static_cast<const float*>(from),
                     from_stride, rows, columns);
  } else if (element_bytes == 8) {
    TransposeScalars(static_cast<double*>(to), to_stride, static_cast<const double*>(from),
                     from_stride, rows, columns);
  } else {
    using S = Complex<double>;
    for (int64_t strip = 0; strip < rows; strip += 4) {
      for (int64_t j = 0; j < columns; ++j) {
        for (int64_t i = strip; i < std::min(strip + 4, rows); ++i) {
          static_cast<S*>(to)[j * to_stride + i] = static_cast<const S*>(from)[i * from_stride + j];
        }
      }
    }
  }
}

Extreme FindExtreme(const float* values, int64_t count) { return Classify(values, count); }
Extreme FindExtreme(const double* values, int64_t count) { return Classify(values, count); }

}  // namespace jaxkernels
