// The iteration on the bands of a block's teams. Its threads each chase the bulge of a different
// band, so that the serial work of many matrices takes one warp. Meanwhile the teams apply the
// sweep before to their vectors.
#pragma once

#include "algorithms/core/status.h"
#include "cuda/runtime/team.h"
#include "cuda/tuned/band_iterations.h"
#include "cuda/tuned/magnitude.h"

namespace jaxkernels::tuned {

template <class R>
struct Outcome {
  R power;  // What the matrix was divided by.
  int status;
  Span sweeps[2];

  // Takes the matrix's largest MagnitudeBits, and returns the scale that brings that near 1.
  __device__ R Start(unsigned largest, bool writes) {
    const R magnitude = FromMagnitudeBits<R>(largest), below = PowerOfTwoBelow(magnitude);
    if (writes) {
      power = below;
      status = magnitude <= Limits<R>::kMax ? 0 : kStatusNonFinite;
    }
    return InversePowerOfTwo(below);
  }
};

// Where a team's band is.
template <class R>
struct Chase {
  Band<R>* band;
  Outcome<R>* outcome;
  Band<R>* rotations;  // (c, s), for two sweeps of each side,
  int stride;          // this far apart.
};

// Diagonalises the bands of the first `count` teams, which locate(team) finds. Each team calls
// rotate(rotations, span) for each sweep, and finds kMargin identities on either side of the span.
// Begins and ends in a block's barrier.
template <class Iteration, int kMargin, class Locate, class Rotate>
__device__ __forceinline__ void BlockDiagonalize(int team, int count, int n, bool with_vectors,
                                                 Locate locate, Rotate rotate) {
  __syncthreads();
  // The last warps have the fewest rows. Taking turns among them spreads the chasers of different
  // blocks over the multiprocessor's four schedulers.
  const int turn = (blockIdx.x * 0x9e3779b9u >> 30) * 32;
  const int chased = (5 * blockDim.x - 1 - threadIdx.x - turn) % blockDim.x;
  const bool chasing = chased < count;
  const auto chase = locate(chasing ? chased : 0), own = locate(team);
  Iteration iteration(chase.band, chasing && chase.outcome->status == 0 ? n : 0);

  if (!with_vectors) {
    while (!iteration.Sweep([](int, int, auto) {}).Empty()) {
    }
  }
  for (int half = 0; with_vectors; half ^= 1) {
    const int start = half * Iteration::kSides * chase.stride;
    auto* const log = chase.rotations + start;
    const Span swept = iteration.Sweep([&](int side, int i, auto rotation) {
      log[side * chase.stride + i] = {rotation.c, rotation.s};
    });
    if (chasing) chase.outcome->sweeps[half] = swept;
    if (!swept.Empty()) {
      For(0, Fixed<Iteration::kSides>{}, [&](int side) {
        For(0, Fixed<kMargin>{}, [&](int i) {
          log[side * chase.stride + swept.first - 1 - i] = {1, 0};
          log[side * chase.stride + swept.last + i] = {1, 0};
        });
      });
    }
    if (!BlockAny(!swept.Empty())) break;

    if (team >= count) continue;
    const Span span = own.outcome->sweeps[half];
    if (!span.Empty()) rotate(own.rotations + start, span);
  }
  if (!iteration.Converged()) chase.outcome->status = kStatusUnconverged;
  __syncthreads();
}

// Where entry j of the diagonal comes, by ascending `key`.
template <class R, class Key>
__device__ __forceinline__ int SortedPlace(const Band<R>* band, int n, int j, Key key) {
  const R mine = key(band[j].diagonal);
  int place = 0;
#pragma unroll 2
  for (int i = 0; i < n; ++i) {
    const R other = key(band[i].diagonal);
    place += i < j ? other <= mine : other < mine;
  }
  return place;
}

}  // namespace jaxkernels::tuned
