// What eigh and the SVD share where a team holds Rows: one set of them for each side that has
// vectors. Rotations then cost a thread four instructions for each row.
#pragma once

#include "cuda/tuned/chase.h"
#include "cuda/tuned/row_reductions.h"
#include "cuda/tuned/staging.h"

namespace jaxkernels::tuned {

// A team's shared memory.
template <class Rows, int kSides>
struct alignas(16) RowSpectrum {
  using R = typename Rows::Real;
  static constexpr int kOrder = Rows::kOrder;
  static constexpr int kTurns = 4;  // Rotations are applied so many at a time.
  static constexpr int kLogged = kOrder + 2 * kTurns;
  static constexpr int kMostThreads =
      tuning::RowThreadsAtOnce(kSides * Rows::kRows * kOrder * sizeof(R), sizeof(R));

  union {
    typename Rows::Vector matrices[kSides][kOrder];
    Band<R> rotations[2 * kSides * kLogged];
  };
  typename Rows::Vector scratch;
  Reflection<R> reflections[kSides][kOrder];
  Band<R> band[kOrder + 1];
  Outcome<R> outcome;
  uint8_t order[kOrder];

  // An odd number of packets puts neighbouring teams in different banks.
  static JK_HOST_DEVICE constexpr int Bytes() { return (sizeof(RowSpectrum) / 16 | 1) * 16; }
  static __device__ RowSpectrum& Of(int team) {
    return *reinterpret_cast<RowSpectrum*>(DynamicShared<std::byte>() + team * Bytes());
  }

  template <class Problem>
  static bool TryLaunch(void (*kernel)(Problem, typename Rows::Team), const Call& call,
                        const Problem& problem) {
    const Device device = DeviceFor(call);
    const int in_a_warp = CeilDiv(32, Rows::kThreads);
    const int64_t teams =
        std::min<int64_t>({std::max(tuning::RowBlockThreads(kMostThreads) / Rows::kThreads, 1),
                           std::max<int64_t>(call.batch / device.multiprocessors, in_a_warp),
                           static_cast<int64_t>(device.dynamic_shared_bytes / Bytes())});
    if (teams < in_a_warp) return false;
    const typename Rows::Team team{{static_cast<int>(teams / in_a_warp * in_a_warp)}};
    Launch(kernel, call, team.GridFor(call.batch, Bytes()), problem, team);
    return true;
  }

  __device__ Reflectors<Rows> Side(int side) { return {matrices[side], reflections[side]}; }

  // Leaves the input in the first matrix.
  __device__ __forceinline__ void Load(const R* a, int rows, int columns, bool transpose) {
    Rows::Fetch(matrices[0], a, rows, columns, transpose);
    FinishFetching();
    Rows::Sync();
  }

  // Brings the largest entry near 1. Has a barrier.
  __device__ __forceinline__ void Normalize(Rows (&sides)[kSides]) {
    unsigned largest = 0;
    sides[0].ForEach([&](int, int, R entry) { largest = Max(largest, MagnitudeBits(entry)); });
    Rows::ForRows([&](int, int row) { scratch[row] = FromMagnitudeBits<R>(largest); });
    Rows::Sync();
    largest = Rows::Reduce([&](int i) { return MagnitudeBits(scratch[i]); }, Larger{});
    const R scale = outcome.Start(largest, threadIdx.x % Rows::kThreads == 0);
    For(0, Fixed<kSides>{},
        [&](int side) { sides[side].ForEach([&](int, int, R& entry) { entry *= scale; }); });
  }

  // Then leaves the vectors in `matrices`, and the diagonal's `order` by ascending `key`.
  template <class Iteration, class Key>
  __device__ __forceinline__ void Diagonalize(const typename Rows::Team& team, const Round& round,
                                              int n, bool with_vectors, Rows (&sides)[kSides],
                                              Key key) {
    const auto locate = [](int member) {
      RowSpectrum& its = Of(member);
      return Chase<R>{its.band, &its.outcome, its.rotations + kTurns, kLogged};
    };
    BlockDiagonalize<Iteration, kTurns - 1>(
        team.Index(), round.count, n, with_vectors, locate, [&](const Band<R>* log, Span span) {
          For(0, Fixed<kSides>{},
              [&](int side) { Rotate(sides[side], log + side * kLogged, span); });
        });
    if (with_vectors) {
      For(0, Fixed<kSides>{}, [&](int side) { sides[side].CopyTo(matrices[side]); });
    }
    const int sorted = round.active && outcome.status == 0 ? n : 0;
    Rows::ForRows([&](int, int j) { order[j < sorted ? SortedPlace(band, n, j, key) : j] = j; });
    Rows::Sync();
  }

  __device__ R OneOrNaN() const { return outcome.status == 0 ? 1 : NotANumber<R>(); }

  // Writes a side's sorted vectors, each times factor(its column), as columns or else as rows.
  template <class Factor>
  __device__ __forceinline__ void Store(int side, R* to, int length, int count, bool as_rows,
                                        Factor factor) {
    auto& vectors = matrices[side];
    if (as_rows) {
#pragma unroll 2
      for (int j = 0; j < count; ++j) {
        const int column = order[j];
        const R scale = factor(column);
        Rows::ForRows([&](int, int i) { to[j * length + i] = vectors[i][column] * scale; }, length);
      }
      return;
    }
    Rows::ForRows(
        [&](int, int j) {
          const int column = order[j];
          const R scale = factor(column);
#pragma unroll 4
          for (int i = 0; i < length; ++i) to[i * count + j] = vectors[i][column] * scale;
        },
        count);
  }

 private:
  struct alignas(16) Turns {
    Band<R> pairs[kTurns];
  };

  static __device__ __forceinline__ void Rotate(Rows& rows, const Band<R>* log, Span span) {
    JK_UNROLL
    for (int first = 0; first < kOrder; first += kTurns) {
      if (first >= span.last) return;
      if (first + kTurns <= span.first) continue;
      const Turns turns = *reinterpret_cast<const Turns*>(log + first);
      For(0, Fixed<kTurns>{}, [&](int t) {
        if (first + t + 1 == kOrder) return;
        const Rotation<R> rotation{turns.pairs[t].diagonal, turns.pairs[t].coupling};
        For(0, Fixed<Rows::kRows>{},
            [&](int r) { rotation.Apply(rows.a[r][first + t], rows.a[r][first + t + 1]); });
      });
    }
  }
};

// Returns body(rows) for the smallest Rows that hold order n, or false if there are none.
template <class R, int kSides, class Body>
bool WithRows(int n, Body&& body) {
  return WithCapacity<8, 16, 24, 32, 48, 64>(n, [&]<int kOrder>(Fixed<kOrder>) {
    constexpr int kThreads = tuning::RowThreads(kOrder, kSides * sizeof(R));
    if constexpr (kOrder * sizeof(R) > tuning::kMostRowBytes ||
                  kOrder <= tuning::LargestOrderAlone(sizeof(R), false)) {
      return false;
    } else {
      return body(std::type_identity<Rows<R, kOrder, kThreads>>{});
    }
  });
}

}  // namespace jaxkernels::tuned
