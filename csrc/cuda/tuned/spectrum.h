// What eigh and the SVD share in slots: scaling, rotating the vectors, sorting and storing.
#pragma once

#include "cuda/tuned/chase.h"
#include "cuda/tuned/slots.h"

namespace jaxkernels::tuned {

template <class R>
struct SpectrumMemory {
  int n;
  Region<Band<R>> band;
  Region<Band<R>> rotations;  // (c, s), for two sweeps of each side.
  Region<Outcome<R>> outcome;
  Region<int16_t> order;  // Where in the band each sorted value is.

  // `sides` is 0 for values alone.
  SpectrumMemory(SlotPlan& plan, int size, int sides)
      : n(size),
        band(plan.Reserve<Band<R>>(n + 1)),
        rotations(plan.Reserve<Band<R>>(2 * sides * (n - 1))),
        outcome(plan.Reserve<Outcome<R>>(1)),
        order(plan.Reserve<int16_t>(n)) {}
};

// Brings the largest entry near 1, given each thread's largest MagnitudeBits. Ends in a barrier.
template <class S>
__device__ __forceinline__ void TeamNormalize(const SlotTeam& team, const Portion& portion,
                                              Matrix<S> a, int rows, int columns, unsigned largest,
                                              Outcome<RealOf<S>>& outcome) {
  const RealOf<S> scale = outcome.Start(team.Reduce(largest, Larger{}), team.Rank() == 0);
  for (int j = portion.first; j < columns; j += portion.step) {
#pragma unroll 2
    for (int i = portion.part; i < rows; i += portion.parts) a(i, j) = a(i, j) * scale;
  }
  team.Sync();
}

// Applies one sweep to a row of vectors.
template <class S>
__device__ __forceinline__ void RotateRow(S* row, const Band<RealOf<S>>* rotations, Span span) {
  using R = RealOf<S>;
  S carried = row[span.first];
  const auto rotate = [&](Band<R> pair, S next) {
    Rotation<R>{pair.diagonal, pair.coupling}.Apply(carried, next);
    const S finished = carried;
    carried = next;
    return finished;
  };
  constexpr int kGroup = 4;
  int i = span.first;
  JK_ROLLED
  for (; i + kGroup <= span.last; i += kGroup) {
    S finished[kGroup];
    JK_UNROLL
    for (int g = 0; g < kGroup; ++g) finished[g] = rotate(rotations[i + g], row[i + g + 1]);
    JK_UNROLL
    for (int g = 0; g < kGroup; ++g) row[i + g] = finished[g];
  }
  JK_ROLLED
  for (; i < span.last; ++i) row[i] = rotate(rotations[i], row[i + 1]);
  row[span.last] = carried;
}

// Of `vectors`, which has `rows` rows or none, those from `right_start` on take the rotations of
// side 1.
template <class Iteration, class S>
__device__ __forceinline__ void DiagonalizeInSlots(const SlotTeam& team, int count,
                                                   const SpectrumMemory<RealOf<S>>& memory,
                                                   Matrix<S> vectors, int rows, int right_start) {
  using R = RealOf<S>;
  const int pairs = memory.n - 1;
  const auto locate = [&](int member) {
    return Chase<R>{memory.band.Of(team, member), memory.outcome.Of(team, member),
                    memory.rotations.Of(team, member), pairs};
  };
  BlockDiagonalize<Iteration, 0>(
      team.Index(), count, memory.n, rows > 0, locate, [&](const Band<R>* log, Span span) {
        for (int i = team.Rank(); i < rows; i += team.Size()) {
          RotateRow(&vectors(i, 0), log + (i < right_start ? 0 : pairs), span);
        }
      });
}

// Fills in the order of the diagonal by ascending `key`. Ends in a block's barrier.
template <class R, class Key>
__device__ __forceinline__ void BlockSort(const SlotTeam& team, int count,
                                          const SpectrumMemory<R>& memory, Key key) {
  const Band<R>* const band = memory.band.Of(team);
  if (team.Index() < count && memory.outcome.Of(team)->status == 0) {
    for (int j = team.Rank(); j < memory.n; j += team.Size()) {
      memory.order.Of(team)[SortedPlace(band, memory.n, j, key)] = static_cast<int16_t>(j);
    }
  }
  __syncthreads();
}

// Writes one result of each member: entry(member, i, j), or NaN if that member failed.
template <class T, class Entry>
__device__ __forceinline__ void BlockStore(const SlotTeam& team, int64_t first, int count,
                                           const SpectrumMemory<RealOf<T>>& memory, T* buffer,
                                           const Dense& shape, Entry entry) {
  T* const output = buffer + first * shape.Size();
  shape.ForEach(count, [&](int member, int i, int j, int flat) {
    output[flat] = memory.outcome.Of(team, member)->status == 0 ? entry(member, i, j) : AllNaN<T>();
  });
}

}  // namespace jaxkernels::tuned
