// The library's targets for one member in one thread.
//
// Each is named after its target. It takes the element type, the signature's dimensions in the
// order in which they first appear, and the attributes; then row-major arrays of real numbers.
#pragma once

#include "algorithms/ops/eigh.h"
#include "algorithms/ops/svd.h"
#include "algorithms/steps/cholesky.h"
#include "algorithms/steps/determinant.h"
#include "algorithms/steps/lu.h"
#include "cuda/fused/device/group.h"

namespace jaxkernels::fused {

// A matrix in registers.
template <class T, int kRows, int kColumns>
struct Held {
  static constexpr int kSize = kRows * kColumns;
  T entries[kSize ? kSize : 1];

  JK_INLINE Matrix<T> View() { return {entries, kColumns}; }

  template <class Array>
  JK_INLINE void Load(Array array, int first = 0, int step = 1) {
    For(0, Fixed<kSize>{}, [&](int i) JK_LAMBDA {
      const int at = first + i * step;
      if constexpr (kIsComplex<T>) {
        entries[i] = {array[2 * at], array[2 * at + 1]};
      } else {
        entries[i] = array[at];
      }
    });
  }

  template <class Array>
  JK_INLINE void Store(Array array, int first = 0, int step = 1) const {
    For(0, Fixed<kSize>{}, [&](int i) JK_LAMBDA {
      const int at = first + i * step;
      if constexpr (kIsComplex<T>) {
        array[2 * at] = entries[i].re, array[2 * at + 1] = entries[i].im;
      } else {
        array[at] = entries[i];
      }
    });
  }

  JK_INLINE void Conjugate() {
    For(0, Fixed<kSize>{}, [&](int i) JK_LAMBDA { entries[i] = Conj(entries[i]); });
  }
};

// Sets each column of `x`, or each row, to what body(vector) makes of the same one of `b`.
template <class T, int kRows, int kColumns, bool kByRow, class In, class Out, class Body>
JK_INLINE void MapVectors(In b, Out x, Body&& body) {
  constexpr int kCount = kByRow ? kRows : kColumns, kStep = kByRow ? 1 : kColumns;
#pragma unroll(kRows* kColumns <= kMostInRegisters ? kCount : 1)
  for (int j = 0; j < kCount; ++j) {
    Held<T, kByRow ? kColumns : kRows, 1> vector;
    vector.Load(b, kByRow ? j * kColumns : j, kStep);
    body(vector);
    vector.Store(x, kByRow ? j * kColumns : j, kStep);
  }
}

template <class T, int kN, bool kLower, bool kSymmetrize>
JK_INLINE void Potrf(auto a, auto factor, auto status) {
  Held<T, kN, kN> held;
  held.Load(a);
  status[0] = static_cast<int>(
      Cholesky(SerialTeam{}, held.View().TransposedIf(!kLower), Fixed<kN>{}, kSymmetrize));
  held.Store(factor);
}

template <class T, int kN>
struct LuFactors : Held<T, kN, kN> {
  RealOf<T> pivots[kN], probe, first_zero;

  template <class Array>
  JK_INLINE explicit LuFactors(Array a) {
    constexpr Fixed<kN> n;
    this->Load(a);
    probe = ProbeFinite(SerialTeam{}, this->View(), n, n);
    first_zero = Lu(this->View(), n, n, pivots);
  }

  JK_INLINE int Status() const { return static_cast<int>(WithInputStatus(first_zero, probe)); }
  JK_INLINE Determinant<T> Det() { return DeterminantOfLu(this->View(), pivots, Fixed<kN>{}); }
};

template <class T, int kM, int kN, int kK>
JK_INLINE void Getrf(auto a, auto lu, auto pivots, auto status) {
  static_assert(kM == kN);
  LuFactors<T, kN> factors(a);
  factors.Store(lu);
  For(0, Fixed<kN>{}, [&](int i) JK_LAMBDA { pivots[i] = static_cast<int>(factors.pivots[i]); });
  status[0] = factors.Status();
}

template <class T, int kN, int kK>
JK_INLINE void Gesv(auto a, auto b, auto x, auto status) {
  LuFactors<T, kN> lu(a);
  MapVectors<T, kN, kK, false>(b, x, [&](auto& column) JK_LAMBDA {
    lu.probe += ProbeFinite(SerialTeam{}, column.View(), Fixed<kN>{}, Fixed<1>{});
    SolveWithLu(lu.View(), lu.pivots, column.View(), Fixed<kN>{}, Fixed<1>{});
  });
  status[0] = lu.Status();
}

template <class T, int kN>
JK_INLINE void Inv(auto a, auto inverse, auto status) {
  constexpr Fixed<kN> n;
  LuFactors<T, kN> lu(a);
  RealOf<T> order[kN];
  RowOrder(lu.pivots, n, order);
  For(0, n, [&](int j) JK_LAMBDA {
    Held<T, kN, 1> column;
    InvertWithLu(lu.View(), order, column.View(), n, j, Fixed<1>{});
    column.Store(inverse, j, kN);
  });
  status[0] = lu.Status();
}

template <class T, int kN>
JK_INLINE void Det(auto a, auto det) {
  Held<T, 1, 1>{{LuFactors<T, kN>(a).Det().Value()}}.Store(det);
}

template <class T, int kN>
JK_INLINE void Slogdet(auto a, auto sign, auto logabsdet) {
  const Determinant<T> determinant = LuFactors<T, kN>(a).Det();
  Held<T, 1, 1>{{determinant.Sign()}}.Store(sign);
  logabsdet[0] = determinant.LogAbs();
}

template <class T, int kK, int kN>
JK_INLINE void LuPivotsToPermutation(auto pivots, auto permutation) {
  int32_t given[kK];
  For(0, Fixed<kK>{}, [&](int i) JK_LAMBDA { given[i] = pivots[i]; });
  For(0, Fixed<kN>{},
      [&](int row) JK_LAMBDA { permutation[row] = PermutedRow(given, kK, kN, row); });
}

template <class T, int kN, int kRows, int kColumns, bool kByRow>
JK_INLINE void SolveEach(const Sweeps& sweeps, auto a, const RealOf<T>* pivots, auto b, auto x) {
  Held<T, kN, kN> factors;
  factors.Load(a);
  MapVectors<T, kRows, kColumns, kByRow>(b, x, [&](auto& vector) JK_LAMBDA {
    SubstitutePivoted(sweeps, factors.View(), pivots, vector.View(), Fixed<kN>{}, Fixed<1>{});
  });
}

template <class T, int kN, int kR, int kC, bool kLeft, bool kLower, bool kTranspose,
          bool kConjugate, bool kUnit>
JK_INLINE void Trsm(auto a, auto b, auto x) {
  // X op(A) = B is op(A)^T X^T = B^T.
  constexpr Sweeps kSweeps = TriangularSweeps(kLower, kTranspose == kLeft, kConjugate, kUnit);
  SolveEach<T, kN, kR, kC, !kLeft>(kSweeps, a, nullptr, b, x);
}

template <class T, int kN, int kK, bool kLower>
JK_INLINE void Potrs(auto factor, auto b, auto x) {
  constexpr Sweeps kSweeps = CholeskySweeps(kLower);
  SolveEach<T, kN, kN, kK, false>(kSweeps, factor, nullptr, b, x);
}

template <class T, int kN, int kK, bool kTranspose, bool kConjugate>
JK_INLINE void Getrs(auto lu, auto pivots, auto b, auto x) {
  constexpr Sweeps kSweeps = LuSweeps(kTranspose, kConjugate);
  RealOf<T> rows[kN];
  For(0, Fixed<kN>{}, [&](int i) JK_LAMBDA { rows[i] = SafePivot(pivots[i], i, kN); });
  SolveEach<T, kN, kN, kK, false>(kSweeps, lu, rows, b, x);
}

template <class T, int kM, int kN>
struct QrFactors : Held<T, kM, kN> {
  static constexpr int kCount = kM < kN ? kM : kN;
  Held<T, 1, kCount> tau;

  template <class Array>
  JK_INLINE explicit QrFactors(Array a) {
    this->Load(a);
    FactorQr(SerialTeam{}, this->View(), Fixed<kM>{}, Fixed<kN>{}, tau.entries);
  }
};

template <class T, int kM, int kN, int kK>
JK_INLINE void Geqrf(auto a, auto qr, auto tau) {
  const QrFactors<T, kM, kN> factors(a);
  factors.Store(qr);
  factors.tau.Store(tau);
}

template <class T, int kM, int kN, int kK>
JK_INLINE void Orgqr(auto qr, auto tau, auto q) {
  Held<T, kM, kN> reflectors, result;
  Held<T, 1, kK> weights;
  reflectors.Load(qr);
  weights.Load(tau);
  FormQ(SerialTeam{}, reflectors.View(), weights.entries, Fixed<kM>{}, Fixed<kK>{}, result.View(),
        Fixed<kN>{});
  result.Store(q);
}

template <class T, int kM, int kN, int kP, int kS>
JK_INLINE void Qr(auto a, auto q, auto r) {
  QrFactors<T, kM, kN> factors(a);
  if constexpr (kP > 0) {
    Held<T, kM, kP> basis;
    FormQ(SerialTeam{}, factors.View(), factors.tau.entries, Fixed<kM>{}, Fixed<factors.kCount>{},
          basis.View(), Fixed<kP>{});
    basis.Store(q);
  }
  Held<T, kS, kN> upper;
  For(0, Fixed<kS * kN>{},
      [&](int i) JK_LAMBDA { upper.entries[i] = i / kN > i % kN ? T{} : factors.entries[i]; });
  upper.Store(r);
}

template <class T, int kM, int kN, int kK, int kR, int kC, bool kLeft, bool kAdjoint>
JK_INLINE void Ormqr(auto qr, auto tau, auto b, auto x) {
  Held<T, kM, kN> reflectors;
  Held<T, 1, kK> weights;
  reflectors.Load(qr);
  weights.Load(tau);
  // B Q is (Q^H B^H)^H.
  constexpr bool kForwards = kAdjoint == kLeft;
  if (kForwards) weights.Conjugate();
  MapVectors<T, kR, kC, !kLeft>(b, x, [&](auto& vector) JK_LAMBDA {
    if (!kLeft) vector.Conjugate();
    For(0, Fixed<kK>{}, [&](int step) JK_LAMBDA {
      const int j = kForwards ? step : kK - 1 - step;
      ReflectUnrolled(reflectors.View(), j, weights.entries[j], vector.View(), Fixed<kM>{}, 0,
                      Fixed<1>{});
    });
    if (!kLeft) vector.Conjugate();
  });
}

template <class T, int kN, int kP, bool kLower, bool kSymmetrize>
JK_INLINE void Syevd(auto a, auto w, auto v, auto status) {
  constexpr Fixed<kN> n;
  Held<T, kN, kN> held, vectors;
  Held<RealOf<T>, 1, kN> values;
  held.Load(a);
  const auto outcome =
      UnrolledEigh(held.View(), n, {kLower, kSymmetrize}, values.entries, kP > 0, vectors.View());
  values.Store(w);
  if constexpr (kP > 0) vectors.Store(v);
  status[0] = static_cast<int>(outcome);
}

template <class T, int kM, int kN, int kK, int kP, int kQ>
JK_INLINE void Gesdd(auto a, auto s, auto u, auto vh, auto status) {
  static_assert(kM == kN);
  constexpr Fixed<kN> n;
  Held<T, kN, kN> held, left, right;
  Held<RealOf<T>, 1, kN> values;
  held.Load(a);
  const auto outcome =
      UnrolledSvd(held.View(), n, values.entries, kP > 0, left.View(), right.View());
  values.Store(s);
  if constexpr (kP > 0) {
    left.Store(u);
    right.Store(vh);
  }
  status[0] = static_cast<int>(outcome);
}

}  // namespace jaxkernels::fused
