// Moving numbers between XLA's buffers, where a matrix is contiguous, and lanes.
#pragma once

#include <cstdint>

#include "algorithms/core/matrix.h"
#include "host/lanes/simd.h"
#include "host/tuning.h"

namespace jaxkernels::inline JK_ISA {

// Where each lane's member of a buffer starts. S is an element type, const for an operand.
template <class S, int kWidth = kWidthOf<Lanes<std::remove_const_t<S>>>>
struct Members {
  S* at[kWidth];

  JK_INLINE Members operator+(ptrdiff_t offset) const {
    Members moved;
    For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA { moved.at[lane] = at[lane] + offset; });
    return moved;
  }
};

// Which entries of a square matrix must be packed. More may be.
enum class Part { kAll, kLower, kUpper };

namespace packing {

template <class S>
inline constexpr int kParts = sizeof(S) / sizeof(ScalarOf<std::remove_const_t<S>>);

// Scalar number `index` of a lane's member, counting real and imaginary parts apart.
template <class S, int kWidth>
JK_INLINE auto* ScalarAt(const Members<S, kWidth>& members, int lane, ptrdiff_t index) {
  using Scalar = ScalarOf<std::remove_const_t<S>>;
  using Target = std::conditional_t<std::is_const_v<S>, const Scalar, Scalar>;
  return reinterpret_cast<Target*>(members.at[lane]) + index;
}

// Moves scalar `index` of every member to or from one vector; a const S reads the members.
template <class V, class S, int kWidth>
JK_INLINE void MoveOne(V& lanes, const Members<S, kWidth>& members, ptrdiff_t index) {
  if constexpr (std::is_const_v<S>) {
    lanes = [&]<int... kLane>(std::integer_sequence<int, kLane...>) JK_LAMBDA {
      return V{*ScalarAt(members, kLane, index)...};
    }(std::make_integer_sequence<int, kWidth>());
  } else {
    For(0, Fixed<kWidth>{},
        [&](int lane) JK_LAMBDA { *ScalarAt(members, lane, index) = LaneAt(lanes, lane); });
  }
}

#if JK_VECTOR_BYTES > 0
// Transposes the squares formed by the same quad of each of the vectors.
template <class V, int kCount>
JK_INLINE void TransposeQuads(V (&v)[kCount]) {
  for (int round = 1; round < kCount; round *= 2) {
    V mixed[kCount];
    For(0, Fixed<kCount / 2>{}, [&](int i) JK_LAMBDA {
      mixed[2 * i] = Interleave<false>(v[i], v[i + kCount / 2]);
      mixed[2 * i + 1] = Interleave<true>(v[i], v[i + kCount / 2]);
    });
    For(0, Fixed<kCount>{}, [&](int i) JK_LAMBDA { v[i] = mixed[i]; });
  }
}

// The same as MoveOne for sixteen bytes of every member.
template <class V, class S, int kWidth>
JK_INLINE void MoveQuad(V* lanes, const Members<S, kWidth>& members, ptrdiff_t index) {
  constexpr Fixed<kWidth / kQuads> count;
  V v[count.value];
  if constexpr (std::is_const_v<S>) {
    For(0, count, [&](int i) JK_LAMBDA {
      Quad quads[kQuads];
      For(0, Fixed<kQuads>{}, [&](int q) JK_LAMBDA {
        memcpy(&quads[q], ScalarAt(members, q * count + i, index), sizeof(Quad));
      });
      v[i] = BitCast<V>(JoinQuads(quads));
    });
    TransposeQuads(v);
    For(0, count, [&](int i) JK_LAMBDA { lanes[i] = v[i]; });
  } else {
    For(0, count, [&](int i) JK_LAMBDA { v[i] = lanes[i]; });
    TransposeQuads(v);
    For(0, count, [&](int i) JK_LAMBDA {
      [&]<int... kQuad>(std::integer_sequence<int, kQuad...>) JK_LAMBDA {
        const Quad quads[] = {QuadOf<kQuad>(BitCast<Lanes<float>>(v[i]))...};
        (memcpy(ScalarAt(members, kQuad * count + i, index), &quads[kQuad], sizeof(Quad)), ...);
      }(std::make_integer_sequence<int, kQuads>());
    });
  }
}

// Transposes the square whose entries are the vectors' quads.
template <class V>
JK_INLINE void TransposeAcrossQuads(V (&v)[kQuads]) {
  JK_UNROLL
  for (int round = 1; round < kQuads; round *= 2) {
    V mixed[kQuads];
    For(0, Fixed<kQuads / 2>{}, [&](int i) JK_LAMBDA {
      mixed[i] = EveryOtherQuad<false>(v[2 * i], v[2 * i + 1]);
      mixed[i + kQuads / 2] = EveryOtherQuad<true>(v[2 * i], v[2 * i + 1]);
    });
    For(0, Fixed<kQuads>{}, [&](int i) JK_LAMBDA { v[i] = mixed[i]; });
  }
}

// The same as MoveOne for a whole vector of every member.
template <class V, class S, int kWidth>
JK_INLINE void MoveSquare(V* lanes, const Members<S, kWidth>& members, ptrdiff_t index) {
  constexpr Fixed<kWidth / kQuads> count;
  constexpr Fixed<kQuads> quads;
  V square[kQuads][count.value];
  if constexpr (!std::is_const_v<S>) {
    For(0, quads, [&](int q) JK_LAMBDA {
      For(0, count, [&](int i) JK_LAMBDA { square[q][i] = lanes[q * count + i]; });
      TransposeQuads(square[q]);
    });
  }
  For(0, count, [&](int i) JK_LAMBDA {
    V v[kQuads];
    const auto member = [&](int q) JK_LAMBDA { return ScalarAt(members, q * count + i, index); };
    if constexpr (std::is_const_v<S>) {
      For(0, quads, [&](int q) JK_LAMBDA { memcpy(&v[q], member(q), sizeof(V)); });
      TransposeAcrossQuads(v);
      For(0, quads, [&](int q) JK_LAMBDA { square[q][i] = v[q]; });
    } else {
      For(0, quads, [&](int q) JK_LAMBDA { v[q] = square[q][i]; });
      TransposeAcrossQuads(v);
      For(0, quads, [&](int q) JK_LAMBDA { memcpy(member(q), &v[q], sizeof(V)); });
    }
  });
  if constexpr (std::is_const_v<S>) {
    For(0, quads, [&](int q) JK_LAMBDA {
      TransposeQuads(square[q]);
      For(0, count, [&](int i) JK_LAMBDA { lanes[q * count + i] = square[q][i]; });
    });
  }
}
#endif

// Calls move(first, Fixed<size>) for pieces that cover `count` scalars, of which kUnit stay
// together. The last piece may overlap the one before it.
template <class V, int kUnit = 1, class Count, class Move>
JK_INLINE void ForEachPiece(Count count, Move&& move) {
  const auto cover = [&](int64_t begin, int64_t end, auto size) JK_LAMBDA {
    if constexpr (kIsFixed<Count>) {
      For(0, Fixed<(Count::value + size.value - 1) / size.value>{}, [&](int i) JK_LAMBDA {
        if (begin + i * size < end) move(Min<int64_t>(begin + i * size, end - size), size);
      });
    } else {
      for (int64_t i = begin; i < end; i += size) move(Min<int64_t>(i, end - size), size);
    }
  };
  constexpr int kWidth = kWidthOf<V>, kQuad = kWidth == 1 ? kUnit : 16 / sizeof(LaneScalar<V>);
  if (count < kQuad) return cover(0, count, Fixed<kUnit>{});
  // Members a power of two apart share a cache set, and sixteen overflow it. So where a vector is
  // as long as a cache line, each line is visited once.
  constexpr bool kInSquares = sizeof(V) == 64;
  const int64_t in_squares = kInSquares ? count / kWidth * kWidth : 0;
  if constexpr (kInSquares) cover(0, in_squares, Fixed<kWidth>{});
  cover(in_squares, count, Fixed<kQuad>{});
}

template <class V, class S, int kWidth, int kSize>
JK_INLINE void MovePiece(V* lanes, const Members<S, kWidth>& members, ptrdiff_t index,
                         Fixed<kSize> size) {
#if JK_VECTOR_BYTES > 0
  if constexpr (kSize == kWidth / kQuads) {
    return MoveQuad(lanes, members, index);
  } else if constexpr (kSize == kWidth) {
    return MoveSquare(lanes, members, index);
  }
#endif
  For(0, size, [&](int i) JK_LAMBDA { MoveOne(lanes[i], members, index + i); });
}

// Moves `count` consecutive scalars of every member, and touches no others.
template <class V, class S, int kWidth, class Count>
JK_INLINE void MoveRun(V* lanes, const Members<S, kWidth>& members, ptrdiff_t first, Count count) {
  ForEachPiece<V>(count, [&](int64_t i, auto size)
                             JK_LAMBDA { MovePiece(lanes + i, members, first + i, size); });
}

// Fetches the memory at `address`, unless that is 0, and moves past it.
template <int kBytes>
JK_INLINE void FetchOnward(uintptr_t& address) {
  if (address == 0) return;
  For(0, Fixed<kBytes / 64>{}, [&](int) JK_LAMBDA {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    address += 64;
  });
}

// What follows a group of `bytes`, or 0 if that is not to be fetched while the group moves. The
// processor does not foresee several members that share a page.
JK_INLINE uintptr_t NextGroup(const void* group, ptrdiff_t bytes) {
  const bool fetched =
      bytes > PrefetchBytes(JK_VECTOR_BYTES) && bytes <= MostBytesFetchedInStep(JK_VECTOR_BYTES);
  return fetched ? reinterpret_cast<uintptr_t>(group) + bytes : 0;
}

template <class T, class S>
JK_OUTLINE void MoveRows(T* lanes, ptrdiff_t lane_stride, const Members<S>& given, ptrdiff_t stride,
                         int rows, int columns, Part part) {
  using V = RealOf<T>;
  constexpr int kScalars = kParts<S>;
  const Members<S> members = given;  // A copy that stores cannot alias stays in registers.
  if (lane_stride == columns && stride == columns) {
    columns *= rows;
    rows = 1;
    part = Part::kAll;
  }
  const auto move = [&](auto&& fetch) JK_LAMBDA {
    for (int i = 0; i < rows; ++i) {
      const int begin = part == Part::kUpper ? Max(Min(i, columns - 4), 0) : 0;
      const int end = part == Part::kLower ? Min(Max(i + 1, 4), columns) : columns;
      V* const run = reinterpret_cast<V*>(lanes + i * lane_stride + begin);
      const ptrdiff_t first = (i * stride + begin) * kScalars;
      ForEachPiece<V>((end - begin) * kScalars, [&](int64_t j, auto piece) JK_LAMBDA {
        fetch(piece);
        MovePiece(run + j, members, first + j, piece);
      });
    }
  };
  const ptrdiff_t size = ptrdiff_t{rows} * columns;
  uintptr_t upcoming = NextGroup(members.at[0], size * sizeof(T));
  constexpr int kLast = kWidthOf<V> - 1;
  if (upcoming == 0 || kLast == 0 || members.at[kLast] - members.at[0] != kLast * size) {
    return move([](auto) {});
  }
  move([&](auto piece) JK_LAMBDA {
    FetchOnward<piece.value * sizeof(V)>(upcoming);
    if (part != Part::kAll) FetchOnward<piece.value * sizeof(V)>(upcoming);  // Only half moves.
  });
}

template <class T, class S, class Rows, class Columns>
JK_INLINE void Move(Matrix<T> lanes, const Members<S>& members, ptrdiff_t stride, Rows rows,
                    Columns columns, Part part) {
  if constexpr (kIsFixed<Rows> && kIsFixed<Columns>) {
    MoveRun(reinterpret_cast<RealOf<T>*>(lanes.data), members, 0,
            Fixed<Rows::value * Columns::value * kParts<S>>{});
  } else {
    MoveRows(lanes.data, lanes.row_stride, members, stride, rows, columns, part);
  }
}

}  // namespace packing

// Copies a block of each member, whose rows are `stride` apart, into lanes with contiguous rows.
// If both sizes are Fixed, the block is the whole member and neither side is padded.
template <class T, class S, class Rows, class Columns>
JK_INLINE void Pack(Matrix<T> to, const Members<const S>& from, ptrdiff_t stride, Rows rows,
                    Columns columns, Part part = Part::kAll) {
  packing::Move(to, from, stride, rows, columns, part);
}

template <class T, class S, class Rows, class Columns>
JK_INLINE void Unpack(const Members<S>& to, ptrdiff_t stride, Matrix<T> from, Rows rows,
                      Columns columns) {
  packing::Move(from, to, stride, rows, columns, Part::kAll);
}

// Stores lanes of small whole numbers, such as pivots, as `count` integers for each member.
template <class V, int kWidth, class Count>
JK_INLINE void UnpackIntegers(const Members<int32_t, kWidth>& to, const V* from, Count count) {
  For(0, count, [&](int i) JK_LAMBDA {
    if constexpr (kWidth == 1) {
      to.at[0][i] = static_cast<int32_t>(from[i]);
    } else {
      const auto integers =
          __builtin_convertvector(from[i], typename VectorOf<int32_t, 4 * kWidth>::Type);
      For(0, Fixed<kWidth>{}, [&](int lane) JK_LAMBDA { to.at[lane][i] = integers[lane]; });
    }
  });
}

}  // namespace jaxkernels::inline JK_ISA
