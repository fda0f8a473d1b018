// Sums along the long side of a matrix. Added one by one, m terms of one sign lose about m eps,
// where LAPACK's many partial sums lose little.
#pragma once

#include "algorithms/core/matrix.h"

namespace jaxkernels::inline JK_ISA {

// Up to this many terms are added one by one, and more in runs of kSummedRun.
inline constexpr int kLongestPlainSum = 128;
inline constexpr int kSummedRun = 32;

// Calls add(i) for i = begin, begin + step, ... below `end`, which adds a term to each of `sums`.
// After each run, all of a sum but its rounding error moves to a total (Kahan's compensation).
template <class T, int kSums, class Add>
JK_INLINE void SumInRuns(T (&sums)[kSums], int begin, int end, int step, Add&& add) {
  constexpr Fixed<kSums> count;
  T totals[kSums] = {};
  for (int i = begin; i < end;) {
    JK_ROLLED
    for (const int stop = i + Min(kSummedRun * step, end - i); i < stop; i += step) add(i);
    For(0, count, [&](int t) JK_LAMBDA {
      T total = totals[t] + sums[t];
      sums[t] = sums[t] - (total - totals[t]);
      totals[t] = total;
    });
  }
  For(0, count, [&](int t) JK_LAMBDA { sums[t] = totals[t] + sums[t]; });
}

// The same with a step of 1, in runs only if `kLong`.
template <bool kLong, class T, int kSums, class Size, class Add>
JK_INLINE void Accumulate(T (&sums)[kSums], int begin, Size end, Add&& add) {
  if constexpr (kLong) {
    SumInRuns(sums, begin, end, 1, add);
  } else {
    For(begin, end, add);
  }
}

}  // namespace jaxkernels::inline JK_ISA
