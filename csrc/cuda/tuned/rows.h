// A real matrix whose rows each lie in one thread's registers. Registers cannot be indexed, so each
// step of an algorithm moves the columns down by one: the next is always first, and loops over the
// steps need no unrolling.
#pragma once

#include "cuda/runtime/copies.h"
#include "cuda/tuned/magnitude.h"

namespace jaxkernels::tuned {

// A block has as many teams as its shared memory allows.
template <int kTeamThreads>
struct PackedDivision {
  int per_block;

  JK_HOST_DEVICE int Size() const { return kTeamThreads; }
  JK_HOST_DEVICE int PerBlock() const { return per_block; }
  __device__ Fixed<Min(kTeamThreads, 32)> Lanes() const { return {}; }
  __device__ int Index() const { return threadIdx.x / kTeamThreads; }
  __device__ int Rank() const { return threadIdx.x % kTeamThreads; }
};

template <class R, int kOrderValue, int kThreadsValue>
class Rows {
  static constexpr int kPacket = 16 / sizeof(R), kLanes = Min(kThreadsValue, 32);
  struct alignas(16) Packet {
    R entries[kPacket];
  };

 public:
  using Real = R;
  static constexpr int kOrder = kOrderValue, kThreads = kThreadsValue;
  static constexpr int kRows = CeilDiv(kOrder, kThreads);
  using Team = ThreadTeam<PackedDivision<kThreads>, Pace::kInStep>;
  using Column = R[kRows];  // This thread's part of one.

  // In shared memory. The spare packet puts the rows of an array of these in different banks.
  struct Vector {
    Packet packets[kOrder / kPacket + 1];

    __device__ R& operator[](int i) { return reinterpret_cast<R*>(packets)[i]; }
  };

  R a[kRows][kOrder];
  Column lead;  // The column that last left `a`.

  static __device__ void Sync() { Team{}.Sync(); }

  // Calls body(r, row) for this thread's rows below `end`.
  template <class Body>
  static __device__ __forceinline__ void ForRows(Body&& body, int end = kOrder) {
    For(0, Fixed<kRows>{}, [&](int r) {
      const int row = r * kThreads + threadIdx.x % kThreads;
      if (row < end) body(r, row);
    });
  }

  // Gives every thread the `combine` of term(i) over a vector's indices. Each warp does this for
  // itself, which saves a barrier.
  template <class Term, class Combine>
  static __device__ __forceinline__ auto Reduce(Term&& term, Combine combine) {
    decltype(term(0)) total = 0;
    For(0, Fixed<CeilDiv(kOrder, kLanes)>{}, [&](int slot) {
      const int i = slot * kLanes + threadIdx.x % kLanes;
      if (i < kOrder) total = slot == 0 ? term(i) : combine(total, term(i));
    });
    return ReduceLanes(Fixed<kLanes>{}, total, combine);
  }

  // Zeroes a column above row `first`. The vector gets the rest, followed by zeros.
  static __device__ __forceinline__ void Publish(Column& column, int first, Vector& vector) {
    ForRows([&](int r, int row) {
      if (row < first) column[r] = 0;
      vector[row < first ? row - first + kOrder : row - first] = column[r];
    });
  }

  // Starts to copy a dense matrix, or its transpose, which FinishFetching waits for.
  static __device__ __forceinline__ void Fetch(Vector (&to)[kOrder], const R* from, int rows,
                                               int columns, bool transpose) {
    const auto place = Matrix<R>{&to[0][0], kOrder + kPacket}.TransposedIf(transpose);
#pragma unroll 2
    for (int i = 0; i < rows; ++i) {
      ForRows([&](int, int j) { jaxkernels::Fetch<true>(place(i, j), from[i * columns + j]); },
              columns);
    }
  }

  // Takes entry(i, j) within these sizes, and zeros around them.
  template <class Entry>
  __device__ __forceinline__ void Fill(int rows, int columns, Entry&& entry) {
    For(0, Fixed<kRows>{}, [&](int r) {
      const int i = r * kThreads + threadIdx.x % kThreads;
      const int width = i < rows ? columns : 0;
      For(0, Fixed<kOrder>{}, [&](int j) {
        const R value = entry(Min(i, kOrder - 1), j);
        a[r][j] = j < width ? value : 0;
      });
    });
  }

  __device__ __forceinline__ void CopyTo(Vector (&matrix)[kOrder]) const {
    ForRows([&](int r, int i) {
      For(0, Fixed<kOrder / kPacket>{}, [&](int p) {
        Packet packet;
        For(0, Fixed<kPacket>{}, [&](int e) { packet.entries[e] = a[r][p * kPacket + e]; });
        matrix[i].packets[p] = packet;
      });
    });
  }

  template <class Body>
  __device__ __forceinline__ void ForEach(Body&& body) {
    For(0, Fixed<kRows>{},
        [&](int r) { For(0, Fixed<kOrder>{}, [&](int j) { body(r, j, a[r][j]); }); });
  }

  __device__ __forceinline__ void Advance() {
    ForEach([&](int r, int j, R entry) { Before(r, j) = entry; });
  }

  // These work on the first `length` columns, and on a few more, where the vectors must be zero.
  // `head` stands for the first entry of `v`.

  __device__ __forceinline__ void Multiply(int length, const Vector& v, R head,
                                           Column& product) const {
    constexpr int kChains = kRows == 1 ? 2 : 1;  // One sum alone would wait for itself.
    Column sums[kChains] = {};
    Along(length, v, head, v, [&](int r, int j, R vj, R) { sums[j % kChains][r] += a[r][j] * vj; });
    For(0, Fixed<kRows>{},
        [&](int r) { product[r] = kChains == 1 ? sums[0][r] : sums[0][r] + sums[kChains - 1][r]; });
  }

  __device__ __forceinline__ void Subtract(int length, const Column& x, const Vector& u) {
    Along(length, u, 0, u, [&](int r, int j, R, R uj) { a[r][j] -= x[r] * uj; });
  }

  __device__ __forceinline__ void SubtractAndAdvance(int length, const Column& x, const Vector& v,
                                                     R head) {
    Along(length, v, head, v, [&](int r, int j, R vj, R) { Before(r, j) = a[r][j] - x[r] * vj; });
  }

  __device__ __forceinline__ void SubtractAndAdvance(int length, const Column& x, const Vector& v,
                                                     R head, const Column& y, const Vector& u) {
    Along(length, v, head, u,
          [&](int r, int j, R vj, R uj) { Before(r, j) = a[r][j] - x[r] * vj - y[r] * uj; });
  }

 private:
  __device__ __forceinline__ R& Before(int r, int j) { return j == 0 ? lead[r] : a[r][j - 1]; }

  template <class Body>
  static __device__ __forceinline__ void Along(int length, const Vector& v, R head, const Vector& u,
                                               Body&& body) {
    JK_UNROLL
    for (int first = 0; first < kOrder; first += kPacket) {
      if (first > 0 && first % tuning::ColumnChunk(kOrder) == 0 && first >= length) return;
      const Packet of_v = v.packets[first / kPacket], of_u = u.packets[first / kPacket];
      For(0, Fixed<kPacket>{}, [&](int e) {
        For(0, Fixed<kRows>{}, [&](int r) {
          body(r, first + e, first + e == 0 ? head : of_v.entries[e], of_u.entries[e]);
        });
      });
    }
  }
};

}  // namespace jaxkernels::tuned
