// Copies and scans of one large matrix, on the way between XLA's rows and LAPACK's columns.
#pragma once

#include <algorithm>
#include <cstdint>

#include "algorithms/core/complex.h"
#include "host/parallel.h"

namespace jaxkernels {

// Calls body(begin, end) for bands of rows, on several threads if the matrix is large.
template <class Body>
void ForEachBand(ThreadPool& pool, int rows, int columns, const Body& body) {
  constexpr int kBand = 32;
  ParallelFor(pool, (int64_t{rows} + kBand - 1) / kBand, 0.5 * kBand * columns + 1,
              [&](int64_t begin, int64_t end) {
                for (int64_t band = begin; band < end; ++band) {
                  body(band * kBand, std::min<int64_t>((band + 1) * kBand, rows));
                }
              });
}

// to[j * to_stride + i] = from[i * from_stride + j] for i < rows and j < columns, on this thread.
// The elements have 4, 8 or 16 bytes.
void TransposeBlock(void* to, ptrdiff_t to_stride, const void* from, ptrdiff_t from_stride,
                    int64_t rows, int64_t columns, size_t element_bytes);

// Transposes a dense matrix of `rows` by `columns`.
template <class S>
void Transpose(ThreadPool& pool, S* to, const S* from, int rows, int columns) {
  ForEachBand(pool, columns, rows, [&](int64_t begin, int64_t end) {
    TransposeBlock(to + begin * rows, rows, from + begin, columns, rows, end - begin, sizeof(S));
  });
}

// What the largest real or imaginary part among some numbers is.
enum class Extreme {
  kOrdinary,
  kHuge,  // So near the largest float that its reciprocal could be flushed to zero.
  kInfinite,
  kNaN
};

Extreme FindExtreme(const float* values, int64_t count);
Extreme FindExtreme(const double* values, int64_t count);

template <class Scalar>
Extreme FindExtreme(const Complex<Scalar>* values, int64_t count) {
  return FindExtreme(&values->re, 2 * count);
}

inline bool IsFinite(Extreme extreme) { return extreme < Extreme::kInfinite; }

}  // namespace jaxkernels
