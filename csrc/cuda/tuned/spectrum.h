// What eigh and the SVD share: scaling, the iteration on a band with its vectors, and sorting.
#pragma once

#include "algorithms/core/status.h"
#include "cuda/tuned/band_iterations.h"
#include "cuda/tuned/magnitude.h"
#include "cuda/tuned/slots.h"

namespace jaxkernels::tuned {

template <class R>
struct Outcome {
  R power;  // What the matrix was divided by.
  int status;
  Span sweeps[2];
};

// A block's threads each chase the bulge of a different team's band, so that the serial work of
// many matrices takes one warp. Meanwhile the teams apply the sweep before to their vectors.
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
  using R = RealOf<S>;
  const R magnitude = FromMagnitudeBits<R>(team.Reduce(largest, Larger{}));
  const R power = PowerOfTwoBelow(magnitude), scale = InversePowerOfTwo(power);
  if (team.Rank() == 0) {
    outcome.power = power;
    outcome.status = magnitude <= Limits<R>::kMax ? 0 : kStatusNonFinite;
  }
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

// Diagonalises the bands of the first `count` teams. Of `vectors`, which has `rows` rows or none,
// those from `right_start` on take the rotations of side 1. Begins and ends in a block's barrier.
template <class Iteration, class S>
__device__ __forceinline__ void BlockDiagonalize(const SlotTeam& team, int count,
                                                 const SpectrumMemory<RealOf<S>>& memory,
                                                 Matrix<S> vectors, int rows, int right_start) {
  using R = RealOf<S>;
  __syncthreads();
  // The last warps have the fewest rows. Taking turns among them spreads the chasers of different
  // blocks over the multiprocessor's four schedulers.
  const int turn = (blockIdx.x * 0x9e3779b9u >> 30) * 32;
  const int chased =
      (2 * blockDim.x - 1 - threadIdx.x - (turn & (blockDim.x - 1))) & (blockDim.x - 1);
  const bool chasing = chased < count;
  Outcome<R>& outcome = *memory.outcome.Of(team, chasing ? chased : 0);
  Iteration iteration(memory.band.Of(team, chased), chasing && outcome.status == 0 ? memory.n : 0);

  const int pairs = memory.n - 1;
  if (rows == 0) {
    while (!iteration.Sweep([](int, int, Rotation<R>) {}).Empty()) {
    }
  }
  for (int half = 0; rows > 0; half ^= 1) {
    const int start = half * Iteration::kSides * pairs;
    Band<R>* const log = memory.rotations.Of(team, chased) + start;
    const Span swept = iteration.Sweep([&](int side, int i, Rotation<R> rotation) {
      log[side * pairs + i] = {rotation.c, rotation.s};
    });
    if (chasing) outcome.sweeps[half] = swept;
    if (!BlockAny(!swept.Empty())) break;

    if (team.Index() >= count) continue;
    const Span span = memory.outcome.Of(team)->sweeps[half];
    if (span.Empty()) continue;
    for (int i = team.Rank(); i < rows; i += team.Size()) {
      RotateRow(&vectors(i, 0), memory.rotations.Of(team) + start + (i < right_start ? 0 : pairs),
                span);
    }
  }
  if (!iteration.Converged()) outcome.status = kStatusUnconverged;
  __syncthreads();
}

// Fills in the order of the diagonal by ascending `key`. Ends in a block's barrier.
template <class R, class Key>
__device__ __forceinline__ void BlockSort(const SlotTeam& team, int count,
                                          const SpectrumMemory<R>& memory, Key key) {
  const Band<R>* const band = memory.band.Of(team);
  if (team.Index() < count && memory.outcome.Of(team)->status == 0) {
    for (int j = team.Rank(); j < memory.n; j += team.Size()) {
      const R mine = key(band[j].diagonal);
      int place = 0;
#pragma unroll 2
      for (int i = 0; i < memory.n; ++i) {
        const R other = key(band[i].diagonal);
        place += i < j ? other <= mine : other < mine;
      }
      memory.order.Of(team)[place] = static_cast<int16_t>(j);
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
