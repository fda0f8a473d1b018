// Householder QR, and products with Q. Reflectors are stored as in LAPACK: column j holds the
// entries of v below its implicit 1 in row j.
#pragma once

#include "algorithms/steps/reflector.h"

namespace jaxkernels::inline JK_ISA {

// Q = H(0) H(1) ..., where H(j) = I - tau[j] v(j) v(j)^H has `rows` rows.
template <class T>
struct Reflectors {
  Matrix<T> v;
  T* tau;
  int rows;
};

// A tile of this many columns stays in the first cache while all the reflectors pass over it.
template <class T>
inline constexpr int kReflectedColumns = kOnGpu          ? 1
                                         : kIsComplex<T> ? 2
                                                         : 4;

// The pass that applies one reflector also forms the dot products that the next one needs. Locals
// of type T are not const, because GCC would then keep a complex one in memory.
template <bool kLong, class T, int kColumns>
JK_INLINE void ReflectTile(Reflectors<T> q, int first, int end, bool adjoint, Matrix<T> c,
                           Fixed<kColumns> columns) {
  const auto each = [&](auto&& body) JK_LAMBDA { For(0, columns, body); };
  const int last = adjoint ? end - 1 : first;
  int j = adjoint ? first : end - 1;
  T dot[kColumns], weight[kColumns];
  each([&](int t) JK_LAMBDA { dot[t] = c(j, t); });
  Accumulate<kLong>(dot, j + 1, q.rows, [&](int i) JK_LAMBDA {
    T v = q.v(i, j);
    each([&](int t) JK_LAMBDA { dot[t] = PlusProduct(dot[t], Conj(v), c(i, t)); });
  });
  while (true) {
    T tau = adjoint ? Conj(q.tau[j]) : q.tau[j];
    each([&](int t) JK_LAMBDA {
      weight[t] = tau * dot[t];
      c(j, t) = c(j, t) - weight[t];
    });
    if (j == last) break;
    const int next = adjoint ? j + 1 : j - 1;
    if (adjoint) {
      T v = q.v(next, j);
      each([&](int t) JK_LAMBDA { dot[t] = c(next, t) = MinusProduct(c(next, t), v, weight[t]); });
    } else {
      T v = q.v(j, next);
      each([&](int t) JK_LAMBDA { dot[t] = PlusProduct(c(next, t), Conj(v), c(j, t)); });
    }
    Accumulate<kLong>(dot, Max(j, next) + 1, q.rows, [&](int i) JK_LAMBDA {
      T v = q.v(i, j), next_v = q.v(i, next);
      each([&](int t) JK_LAMBDA {
        T entry = MinusProduct(c(i, t), v, weight[t]);
        c(i, t) = entry;
        dot[t] = PlusProduct(dot[t], Conj(next_v), entry);
      });
    });
    j = next;
  }
  for (int i = j + 1; i < q.rows; ++i) {
    T v = q.v(i, j);
    each([&](int t) JK_LAMBDA { c(i, t) = MinusProduct(c(i, t), v, weight[t]); });
  }
}

template <bool kLong, class T>
JK_OUTLINE void ReflectTiles(const Reflectors<T>& q, int first, int end, bool adjoint,
                             const Matrix<T>& c, int columns) {
  constexpr int kTile = kReflectedColumns<T>;
  for (int j = 0; j < columns; j += kTile) {
    WithFixed<1, kTile>(Min(columns - j, kTile), [&](auto width) JK_LAMBDA {
      ReflectTile<kLong>(q, first, end, adjoint, c.From(0, j), width);
    });
  }
}

// For a few long columns, whose rows the team shares.
template <class Team, class T>
JK_INLINE void ReflectByRows(const Team& team, const Reflectors<T>& q, int j, T tau, Matrix<T> c,
                             int columns) {
  const auto v = [&](int i) JK_LAMBDA { return i == j ? FromParts<T>(1) : q.v(i, j); };
  JK_ROLLED
  for (int t = 0; t < columns; ++t) {
    T weight = tau * Sum(team, j, q.rows, [&](int i) JK_LAMBDA { return Conj(v(i)) * c(i, t); });
    Share(team, j, q.rows, [&](int i) JK_LAMBDA { c(i, t) = MinusProduct(c(i, t), v(i), weight); });
  }
  team.Sync();
}

// Multiplies C on the left by the product of reflectors [first, end), or by its adjoint.
template <class Team, class T>
JK_INLINE void Reflect(const Team& team, const Reflectors<T>& q, int first, int end, bool adjoint,
                       const Matrix<T>& c, int columns) {
  if (first >= end) return;
  if constexpr (!Team::kAlone) {
    constexpr int kRowsAReduction = 4;  // What it costs.
    const int length = q.rows - first;
    if (q.rows <= kLongestPlainSum && columns * (length / team.Size() + kRowsAReduction) < length) {
      JK_ROLLED
      for (int step = first; step < end; ++step) {
        const int j = adjoint ? step : first + end - 1 - step;
        ReflectByRows(team, q, j, adjoint ? Conj(q.tau[j]) : q.tau[j], c, columns);
      }
      return;
    }
  }
  ShareRuns(team, columns, [&](int j, int count) JK_LAMBDA {
    if (q.rows > kLongestPlainSum) {
      ReflectTiles<true>(q, first, end, adjoint, c.From(0, j), count);
    } else {
      ReflectTiles<false>(q, first, end, adjoint, c.From(0, j), count);
    }
  });
  team.Sync();
}

// Turns column j into reflector j. It leaves beta in place of the 1, and in `beta` if given.
template <class Team, class T>
JK_OUTLINE void EliminateColumn(const Team& team, const Reflectors<T>& q, int j,
                                RealOf<T>* beta = nullptr) {
  // Orthogonality rests on this one sum, and it is cheap.
  Reflector<T> reflector = MakeReflector(team, q.v.Column(j), j, q.rows, q.rows > kSummedRun);
  Once(team, [&]() JK_LAMBDA {
    q.tau[j] = reflector.tau;
    q.v(j, j) = FromParts<T>(reflector.beta);
    if (beta) *beta = reflector.beta;
  });
}

// Multiplies the columns of C from `first` on by I - tau v v^H, where v is reflector j.
template <class T, int kRows, int kColumns>
JK_INLINE void ReflectUnrolled(Matrix<T> v, int j, T tau, Matrix<T> c, Fixed<kRows> rows, int first,
                               Fixed<kColumns> columns) {
  For(first, columns, [&](int t) JK_LAMBDA {
    T dot = c(j, t);
    For(j + 1, rows, [&](int i) JK_LAMBDA { dot = PlusProduct(dot, Conj(v(i, j)), c(i, t)); });
    T weight = tau * dot;
    c(j, t) = c(j, t) - weight;
    For(j + 1, rows, [&](int i) JK_LAMBDA { c(i, t) = MinusProduct(c(i, t), v(i, j), weight); });
  });
}

// Overwrites the m by n matrix with R and min(m, n) reflectors.
template <class Team, class T, class Rows, class Columns>
JK_INLINE void FactorQr(const Team& team, Matrix<T> a, Rows m, Columns n, T* tau) {
  if constexpr (Team::kAlone && kIsFixed<Rows>) {
    For(0, n, [&](int j) JK_LAMBDA {
      if (j >= m) return;
      if (!kIsComplex<T> && j == m - 1) {
        tau[j] = T{};
        return;
      }
      Reflector<T> reflector = MakeReflector(team, a.Column(j), j, m);
      tau[j] = reflector.tau;
      a(j, j) = FromParts<T>(reflector.beta);
      ReflectUnrolled(a, j, Conj(reflector.tau), a, m, j + 1, n);
    });
  } else {
    const Reflectors<T> q{a, tau, m};
    // One thread works through panels that stay in cache. Several need every column at once.
    const int panel = Team::kAlone ? kReflectedColumns<T> : n;
    for (int first = 0; first < n; first += panel) {
      const int end = Min<int>(first + panel, n);
      if (Team::kAlone)
        Reflect(team, q, 0, Min<int>(first, m), true, a.From(0, first), end - first);
      for (int j = first; j < Min<int>(end, m); ++j) {
        EliminateColumn(team, q, j);
        if (j + 1 < end) Reflect(team, q, j, j + 1, true, a.From(0, j + 1), end - j - 1);
      }
    }
  }
}

// Writes the first columns of the product of k reflectors to `q`, with k <= columns <= m.
template <class Team, class T, class Rows, class Count, class Columns>
JK_INLINE void FormQ(const Team& team, Matrix<T> v, T* tau, Rows m, Count k, Matrix<T> q,
                     Columns columns) {
  SetIdentity(team, q, m, columns);
  // A reflector leaves the columns of the identity before its own as they are.
  if constexpr (Team::kAlone && kIsFixed<Rows>) {
    For(0, k, [&](int step) JK_LAMBDA {
      const int j = k - 1 - step;
      ReflectUnrolled(v, j, tau[j], q, m, j + 1, columns);
      q(j, j) = q(j, j) - tau[j];
      For(j + 1, m, [&](int i) JK_LAMBDA { q(i, j) = MinusProduct(T{}, v(i, j), tau[j]); });
    });
  } else {
    constexpr int kTile = kReflectedColumns<T>;
    ForEach(team, 0, (columns + kTile - 1) / kTile, [&](int tile) JK_LAMBDA {
      const int first = tile * kTile, end = Min<int>(first + kTile, columns);
      Reflect(SerialTeam{}, Reflectors<T>{v, tau, m}, 0, Min<int>(end, k), false, q.From(0, first),
              end - first);
    });
  }
}

}  // namespace jaxkernels::inline JK_ISA
