// A team is the threads that share the work on a member: one on Host, one or more on a GPU. They
// all run the same algorithm, and must agree on every branch outside the loops that they share. A
// team has:
//   kAlone                   whether it is known to be one thread;
//   Rank(), Size()           this thread's number, and how many there are;
//   Sync()                   a barrier, which orders what they read and write;
//   Reduce(value, combine)   gives each the `combine` of all their values, and is a barrier too.
//                            If `combine` does not commute, they may get different results.
// Only a team that is alone can have lanes wider than 1.
#pragma once

#include "algorithms/core/matrix.h"

namespace jaxkernels::inline JK_ISA {

struct SerialTeam {
  static constexpr bool kAlone = true;

  JK_INLINE int Rank() const { return 0; }
  JK_INLINE int Size() const { return 1; }
  JK_INLINE void Sync() const {}
  template <class T, class Combine>
  JK_INLINE T Reduce(T value, Combine) const {
    return value;
  }
};

struct Larger {
  template <class T>
  JK_INLINE T operator()(T a, T b) const {
    return Max(a, b);
  }
};

struct Plus {
  template <class T>
  JK_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

// The functions named Share deal out work, and leave the barrier after it to their caller.

// Calls body(i) for i in [begin, end).
template <class Team, class Size, class Body>
JK_INLINE void Share(const Team& team, int begin, Size end, Body&& body) {
  if constexpr (Team::kAlone && kIsFixed<Size>) {
    For(begin, end, body);
  } else {
    JK_ROLLED
    for (int i = begin + team.Rank(); i < end; i += team.Size()) body(i);
  }
}

// The same, beginning with the last thread, so that it can overlap with a Share.
template <class Team, class Body>
JK_INLINE void ShareFromLast(const Team& team, int begin, int end, Body&& body) {
  JK_ROLLED
  for (int i = begin + team.Size() - 1 - team.Rank(); i < end; i += team.Size()) body(i);
}

// Calls body(i, j) for the entries of a matrix. Neighbouring threads take neighbours in a row.
template <class Team, class Rows, class Columns, class Body>
JK_INLINE void ShareEntries(const Team& team, Rows rows, Columns columns, Body&& body) {
  if constexpr (Team::kAlone) {
    Share(team, 0, rows,
          [&](int i) JK_LAMBDA { Share(team, 0, columns, [&](int j) JK_LAMBDA { body(i, j); }); });
  } else if (columns > 0) {
    const int down = team.Size() / columns, across = team.Size() % columns;
    JK_ROLLED
    for (int i = team.Rank() / columns, j = team.Rank() % columns; i < rows;) {
      body(i, j);
      i += down;
      j += across;
      if (j >= columns) j -= columns, ++i;
    }
  }
}

// Calls body(first, length) on runs that cover [0, count), for a body that tiles them itself.
template <class Team, class Size, class Body>
JK_INLINE void ShareRuns(const Team& team, Size count, Body&& body) {
  if constexpr (Team::kAlone) {
    body(0, count);
  } else {
    Share(team, 0, count, [&](int i) JK_LAMBDA { body(i, Fixed<1>{}); });
  }
}

// The rest end in a barrier.

template <class Team, class Size, class Body>
JK_INLINE void ForEach(const Team& team, int begin, Size end, Body&& body) {
  Share(team, begin, end, body);
  team.Sync();
}

template <class Team, class Rows, class Columns, class Body>
JK_INLINE void ForEachEntry(const Team& team, Rows rows, Columns columns, Body&& body) {
  ShareEntries(team, rows, columns, body);
  team.Sync();
}

// One thread calls body(), once the others have finished reading.
template <class Team, class Body>
JK_INLINE void Once(const Team& team, Body&& body) {
  team.Sync();
  if (team.Rank() == 0) body();
  team.Sync();
}

template <class Team, class Size, class Term>
JK_INLINE auto Sum(const Team& team, int begin, Size end, Term&& term) {
  decltype(term(0) + term(0)) sum{};
  Share(team, begin, end, [&](int i) JK_LAMBDA { sum = sum + term(i); });
  return team.Reduce(sum, Plus{});
}

// For sizes of at least 0. NaN counts as infinity.
template <class Team, class Size, class SizeOf>
JK_INLINE auto Largest(const Team& team, int begin, Size end, SizeOf&& size_of) {
  using V = decltype(+size_of(0));
  V largest{};
  Share(team, begin, end,
        [&](int i) JK_LAMBDA { largest = Max(largest, Min(size_of(i), Infinity<V>())); });
  return team.Reduce(largest, Larger{});
}

// For each lane of V, the last i in [begin, end) for which holds(i), or else 0.
template <class V, class Team, class Holds>
JK_INLINE LaneIndex<V> LastWhere(const Team& team, int begin, int end, Holds&& holds) {
  LaneIndex<V> last{};
  Share(team, begin, end,
        [&](int i) JK_LAMBDA { last = Select(holds(i), Splat<LaneIndex<V>>(i), last); });
  return team.Reduce(last, Larger{});
}

template <class Team, class T, class Rows, class Columns>
JK_INLINE void Copy(const Team& team, Matrix<T> to, Matrix<T> from, Rows rows, Columns columns) {
  ForEachEntry(team, rows, columns, [&](int i, int j) JK_LAMBDA { to(i, j) = from(i, j); });
}

template <class Team, class T, class Rows, class Columns>
JK_INLINE void SetIdentity(const Team& team, Matrix<T> a, Rows rows, Columns columns) {
  ForEach(team, 0, rows, [&](int i) JK_LAMBDA {
    For(0, columns, [&](int j) JK_LAMBDA { a(i, j) = T{}; });
    if (i < columns) a(i, i) = FromParts<T>(Splat<RealOf<T>>(1));
  });
}

template <class Team, class T, class Size>
JK_INLINE void TransposeInPlace(const Team& team, Matrix<T> a, Size n) {
  ForEach(team, 0, n, [&](int i) JK_LAMBDA {
    For(i + 1, n, [&](int j) JK_LAMBDA { Exchange(a(i, j), a(j, i)); });
  });
}

}  // namespace jaxkernels::inline JK_ISA
