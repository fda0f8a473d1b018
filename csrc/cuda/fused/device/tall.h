// QR of a narrow matrix whose rows are dealt out to a team's registers, which needs no scratch.
// These take the width of the group, and then what their namesakes in routines.h do. The team has
// a thread for each column, so each row of R is its thread's first.
#pragma once

#include "algorithms/steps/reflector.h"
#include "cuda/fused/device/routines.h"
#include "cuda/fused/device/team.h"

namespace jaxkernels::fused {

// This thread's entries of a column. Those past the last row are zero.
template <int kWidth, class T, int kRows>
struct DealtColumn {
  static constexpr int kTeam = kLanes / kWidth;
  static constexpr Fixed<(kRows + kTeam - 1) / kTeam> kEach{};
  T own[kEach.value];

  // Calls body(entry, row).
  JK_INLINE void ForEach(auto&& body) {
    For(0, kEach, [&](int r) JK_LAMBDA { body(own[r], r * kTeam + int(Rank<kWidth>() % kTeam)); });
  }

  JK_INLINE void Load(auto array, int first, int step) {
    ForEach([&](T& entry, int row) JK_LAMBDA {
      Held<T, 1, 1> held;
      held.Load(array, first + Min(row, kRows - 1) * step);
      entry = Select(row < kRows, held.entries[0], T{});
    });
  }

  JK_INLINE void Store(auto array, int first, int step, int rows = kRows) {
    ForEach([&](T entry, int row) JK_LAMBDA {
      if (row < rows) Held<T, 1, 1>{{entry}}.Store(array, first + row * step);
    });
  }

  JK_INLINE void Conjugate() {
    ForEach([](T& entry, int) JK_LAMBDA { entry = Conj(entry); });
  }

  // Multiplies it by I - tau v v^H, where v is the vector that column j of a factorisation holds.
  JK_INLINE void Reflect(DealtColumn v, int j, T tau) {
    v.own[0] = Select(Rank<kWidth>() > j, v.own[0], FromParts<T>(Rank<kWidth>() == j));
    T dot{};
    For(0, kEach, [&](int r) JK_LAMBDA { dot = PlusProduct(dot, Conj(v.own[r]), own[r]); });
    const T weight = tau * AcrossTeam<kWidth>(dot, Plus{});
    For(0, kEach, [&](int r) JK_LAMBDA { own[r] = MinusProduct(own[r], v.own[r], weight); });
  }

  // Turns it into column j of a factorisation, and returns tau.
  JK_INLINE T Eliminate(int j) {
    const T head = OfRank<kWidth>(own[0], j);
    RealOf<T> largest{}, squares{};
    const auto for_tail = [&](auto&& body) JK_LAMBDA {
      ForEach([&](T& entry, int row) JK_LAMBDA {
        if (row > j) body(entry);
      });
    };
    for_tail([&](T entry) JK_LAMBDA { largest = Max(largest, AbsMax(entry)); });
    largest = AcrossTeam<kWidth>(largest, Larger{});
    const RealOf<T> scale = ReflectorScale(head, largest);
    for_tail([&](T entry) JK_LAMBDA { squares += AbsSquared(entry * scale); });
    const auto reflector = ReflectorFromSums(head, largest, AcrossTeam<kWidth>(squares, Plus{}));
    for_tail([&](T& entry) JK_LAMBDA { entry = reflector.VectorEntry(entry); });
    if (Rank<kWidth>() == j) own[0] = FromParts<T>(reflector.beta);
    return reflector.tau;
  }
};

template <int kWidth, class T, int kM, int kK>
struct DealtReflectors {
  using Column = DealtColumn<kWidth, T, kM>;
  static_assert(kK <= kM && kK <= Column::kTeam);
  static constexpr Fixed<kK> kCount{};
  Column columns[kK];
  Held<T, 1, kK> tau;

  JK_INLINE void Load(auto a, int row_length) {
    For(0, kCount, [&](int j) JK_LAMBDA { columns[j].Load(a, j, row_length); });
  }

  JK_INLINE void Factor() {
    For(0, kCount, [&](int j) JK_LAMBDA {
      tau.entries[j] = columns[j].Eliminate(j);
      For(j + 1, kCount,
          [&](int t) JK_LAMBDA { columns[t].Reflect(columns[j], j, Conj(tau.entries[j])); });
    });
  }

  // The first columns of their product.
  template <int kColumns>
  JK_INLINE void StoreProduct(auto q) const {
#pragma unroll(kColumns <= kK ? kColumns : 1)
    for (int t = 0; t < kColumns; ++t) {
      Column column;
      column.ForEach([&](T& entry, int row) JK_LAMBDA { entry = FromParts<T>(row == t); });
      For(0, kCount, [&](int step) JK_LAMBDA {
        const int j = kK - 1 - step;
        if (j <= t) column.Reflect(columns[j], j, tau.entries[j]);
      });
      column.Store(q, t, kColumns);
    }
  }
};

template <int kWidth, class T, int kM, int kN, int kK>
JK_INLINE void TallGeqrf(auto a, auto qr, auto tau) {
  DealtReflectors<kWidth, T, kM, kN> factors;
  factors.Load(a, kN);
  factors.Factor();
  For(0, Fixed<kN>{}, [&](int j) JK_LAMBDA { factors.columns[j].Store(qr, j, kN); });
  if (Rank<kWidth>() == 0) factors.tau.Store(tau);
}

template <int kWidth, class T, int kM, int kN, int kK>
JK_INLINE void TallOrgqr(auto qr, auto tau, auto q) {
  DealtReflectors<kWidth, T, kM, kK> factors;
  factors.Load(qr, kN);
  factors.tau.Load(tau);
  factors.template StoreProduct<kN>(q);
}

template <int kWidth, class T, int kM, int kN, int kP, int kS>
JK_INLINE void TallQr(auto a, auto q, auto r) {
  DealtReflectors<kWidth, T, kM, kN> factors;
  factors.Load(a, kN);
  factors.Factor();
  if constexpr (kP > 0) factors.template StoreProduct<kP>(q);
  For(0, Fixed<kN>{}, [&](int j) JK_LAMBDA {
    factors.columns[j].ForEach([&](T& entry, int row) JK_LAMBDA {
      if (row > j) entry = T{};
    });
    factors.columns[j].Store(r, j, kN, kS);
  });
}

template <int kWidth, class T, int kM, int kN, int kK, int kR, int kC, bool kLeft, bool kAdjoint>
JK_INLINE void TallOrmqr(auto qr, auto tau, auto b, auto x) {
  DealtReflectors<kWidth, T, kM, kK> factors;
  factors.Load(qr, kN);
  factors.tau.Load(tau);
  // B Q is (Q^H B^H)^H.
  constexpr bool kForwards = kAdjoint == kLeft;
  if (kForwards) factors.tau.Conjugate();
#pragma unroll 1
  for (int t = 0; t < (kLeft ? kC : kR); ++t) {
    DealtColumn<kWidth, T, kM> vector;
    vector.Load(b, kLeft ? t : t * kC, kLeft ? kC : 1);
    if (!kLeft) vector.Conjugate();
    For(0, Fixed<kK>{}, [&](int step) JK_LAMBDA {
      const int j = kForwards ? step : kK - 1 - step;
      vector.Reflect(factors.columns[j], j, factors.tau.entries[j]);
    });
    if (!kLeft) vector.Conjugate();
    vector.Store(x, kLeft ? t : t * kC, kLeft ? kC : 1);
  }
}

}  // namespace jaxkernels::fused
