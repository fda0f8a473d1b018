// In each step, a block for each member makes a reflector. Then many blocks make one pass over the
// rest of the matrix, which applies the reflector before and multiplies by this.
#include "algorithms/steps/reflector.h"
#include "cuda/blocked/reductions.h"

namespace jaxkernels::blocked {
namespace {

constexpr int kPassRows = 32, kPassWarps = 8;

// a -= left^T right, for factors of kRank rows, and then product = a vector.
template <class S, int kRank>
struct Pass {
  Stack<S> a, left, right, vector, product;
  int rows, columns;

  // Enough loads at once to keep the memory busy.
  static constexpr int kEntriesAtOnce = sizeof(S) == 4 ? 16 : 8;

  // Updates kRows rows from `top` on, in every kStep-th column from `first` on, and adds up their
  // terms of the product.
  template <int kRows, int kStep>
  __device__ __forceinline__ void Visit(int member, Matrix<S> matrix, int top, int first,
                                        S (&sums)[kRows]) const {
    constexpr Fixed<kRows> some_rows;
    constexpr Fixed<kEntriesAtOnce / kRows> some_columns;
    const Matrix<S> x = left.Of(member), y = right.Of(member);
    const S* const weights = vector.Of(member).data;
    // Spare rows repeat the last, and spare columns the first of a round. Neither is written.
    int row[kRows];
    S lefts[kRows][kRank];
    For(0, some_rows, [&](int i) {
      row[i] = Min(top + i, rows - 1);
      For(0, Fixed<kRank>{}, [&](int r) { lefts[i][r] = left.Value(x.From(r, 0).data[row[i]]); });
    });
    JK_ROLLED
    for (; first < columns; first += kStep * some_columns) {
      S entries[some_columns][kRows];
      const auto column = [&](int c) { return first + c * kStep; };
      For(0, some_columns, [&](int c) {
        const int j = column(c) < columns ? column(c) : first;
        For(0, some_rows, [&](int i) { entries[c][i] = matrix(row[i], j); });
      });
      For(0, some_columns, [&](int c) {
        const int j = column(c) < columns ? column(c) : first;
        For(0, Fixed<kRank>{}, [&](int r) {
          const S factor = right.Value(y.From(r, 0).data[j]);
          For(0, some_rows,
              [&](int i) { entries[c][i] = MinusProduct(entries[c][i], lefts[i][r], factor); });
        });
        const S weight = column(c) < columns ? vector.Value(weights[j]) : S{};
        For(0, some_rows, [&](int i) { sums[i] = PlusProduct(sums[i], entries[c][i], weight); });
      });
      For(0, some_columns, [&](int c) {
        For(0, some_rows, [&](int i) {
          if (column(c) < columns && top + i < rows) matrix(row[i], column(c)) = entries[c][i];
        });
      });
    }
  }

  // A warp runs along a few contiguous rows.
  __device__ __forceinline__ void AlongRows(int member, int top) const {
    constexpr int kRows = kPassRows / kPassWarps;
    const int lane = threadIdx.x % 32, first = top + threadIdx.x / 32 * kRows;
    if (first >= rows) return;
    S sums[kRows] = {};
    Visit<kRows, 32>(member, {a.Of(member).data, a.row_stride}, first, lane, sums);
    For(0, Fixed<kRows>{}, [&](int i) {
      const S sum = ReduceLanes(Fixed<32>{}, sums[i], Plus{});
      if (lane == 0 && first + i < rows) product.Of(member)[first + i] = sum;
    });
  }

  // A lane for each row, where columns are contiguous.
  __device__ __forceinline__ void AlongColumns(int member, int top) const {
    __shared__ S of_warp[kPassWarps][kPassRows];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    S sum[1] = {};
    Visit<1, kPassWarps>(member, {a.Of(member).data, 1, a.column_stride}, top + lane, warp, sum);
    of_warp[warp][lane] = sum[0];
    __syncthreads();
    if (warp != 0 || top + lane >= rows) return;
    For(1, Fixed<kPassWarps>{}, [&](int other) { sum[0] = sum[0] + of_warp[other][lane]; });
    product.Of(member)[top + lane] = sum[0];
  }
};

template <bool kAlongRows, class S, int kRank>
__global__ void __launch_bounds__(32 * kPassWarps, sizeof(S) <= 8 ? 3 : 2)
    RunPass(const __grid_constant__ Pass<S, kRank> pass) {
  const int parts = (pass.rows + kPassRows - 1) / kPassRows;
  const int member = blockIdx.x / parts, top = blockIdx.x % parts * kPassRows;
  kAlongRows ? pass.AlongRows(member, top) : pass.AlongColumns(member, top);
}

template <bool kAlongRows, class S, int kRank>
void LaunchPass(const Wave& wave, const Pass<S, kRank>& pass) {
  wave.Launch(RunPass<kAlongRows, S, kRank>, {CeilDiv(pass.rows, kPassRows), 32 * kPassWarps},
              pass);
}

// Turns `v` into a reflector, with its 1, and copies it to `stored`. It needs a barrier before.
template <class S, class Beta>
__device__ __forceinline__ void KeepReflector(const BlockTeam& team, Matrix<S> v, int length,
                                              Matrix<S> stored, S& tau, Beta& beta) {
  const Reflector<S> reflector = MakeReflector(team, v, 0, length);
  if (team.Rank() == 0) {
    v[0] = FromParts<S>(1);
    tau = reflector.tau;
    beta = FromParts<Beta>(reflector.beta);
  }
  team.Sync();
  Share(team, 1, length, [&](int i) { stored[i] = v[i]; });
}

// Rows 0 and 1 of `pending` become v and w, for the update a -= v w^H + w v^H of reflector k - 1.
// Row 2 has that reflector, and gets the next. Row 3 has its product with the matrix.
template <class S>
__device__ __forceinline__ void StepTridiagonal(const BlockTeam& team, Matrix<S> a, int n, int k,
                                                Matrix<S> pending, S* tau, Matrix<double> band) {
  const Matrix<S> v = pending, w = pending.From(1, 0), next = pending.From(2, 0);
  const Matrix<S> product = pending.From(3, 0);
  if (k == 0) {
    ForEach(team, 0, n, [&](int i) { v[i] = w[i] = S{}; });
  } else {
    const S factor = tau[k - 1];
    const RealOf<S> form = Sum(team, k, n, [&](int i) { return Re(Conj(next[i]) * product[i]); });
    const RealOf<S> correction = form * AbsSquared(factor) / 2;
    ForEach(team, k, n, [&](int i) {
      v[i] = next[i];
      w[i] = factor * product[i] - next[i] * correction;
    });
  }
  // Row k is contiguous, and holds the conjugate of column k.
  ForEach(team, k, n, [&](int i) {
    next[i] = MinusProduct(MinusProduct(Conj(a(k, i)), v[i], Conj(w[k])), w[i], Conj(v[k]));
  });
  if (team.Rank() == 0) band(0, k) = Re(next[k]), band(1, k) = 0;
  if (k == n - 1) return;
  KeepReflector(team, next.From(0, k + 1), n - k - 1, a.From(k, k + 1), tau[k], band(1, k));
}

}  // namespace

template <class S>
Reflectors<S> Tridiagonalize(Wave wave, const Stack<S>& a, int n, const Stack<S>& tau,
                             const Stack<double>& band) {
  const Stack<S> pending = wave.Scratch<S>(4, n);
  for (int k = 0; k < n; ++k) {
    ForEachPart(wave, OneBlock((n - k) / tuning::kReflectorEntriesAThread),
                [=] __device__(const BlockTeam& team, int member, int) {
                  StepTridiagonal(team, a.Of(member), n, k, pending.Of(member), tau.Of(member).data,
                                  band.Of(member));
                });
    const Stack<S> rest = pending.From(0, k + 1);
    LaunchPass<true>(wave,
                     Pass<S, 2>{a.From(k + 1, k + 1), rest, rest.RowsReversed(2).ConjugatedIf(true),
                                rest.From(2, 0), rest.From(3, 0), n - k - 1, n - k - 1});
  }
  return {a.Transposed().From(1, 0), tau, n - 1, n - 1};
}

// Steps take turns on columns of the matrix and of its transpose. Reflector v with its product y,
// once that has been scaled, takes v y^T off the columns after its own.
template <class S>
BidiagonalBases<S> Bidiagonalize(Wave wave, const Stack<S>& a, int n, const Stack<S>& tau,
                                 const Stack<double>& band) {
  const Stack<S> vectors = wave.Scratch<S>(2, n), products = wave.Scratch<S>(2, n);
  for (int step = 0; step < 2 * n - 1; ++step) {
    const int k = step / 2, side = step % 2, length = n - k - side, others = n - k - 1;
    // The transpose of what is left, so that row 0 becomes the reflector.
    const Stack<S> rest = a.From(k, k + side).TransposedIf(side == 0);
    const Stack<S> v = vectors.From(side, 0), last_v = vectors.From(1 - side, 0);
    const Stack<S> last_y = products.From(1 - side, 0);
    ForEachPart(wave, OneBlock(length / tuning::kReflectorEntriesAThread),
                [=] __device__(const BlockTeam& team, int member, int) {
                  const Matrix<S> taus = tau.Of(member), y = last_y.Of(member);
                  const Matrix<S> stored = rest.Of(member), reflector = v.Of(member);
                  ForEach(team, 0, length, [&](int i) {
                    if (step == 0) last_v.Of(member)[i] = S{};
                    y[i] = step == 0 ? S{} : Conj(taus(1 - side, (step - 1) / 2)) * y[i];
                    reflector[i] = stored[i] - y[i];
                  });
                  if (team.Rank() == 0 && others == 0) band.Of(member)(1, k) = 0;
                  KeepReflector(team, reflector, length, stored, taus(side, k),
                                band.Of(member)(side, k));
                });
    const Pass<S, 1> pass{rest.From(1, 0),
                          last_v.From(0, 1),
                          last_y,
                          v.ConjugatedIf(true),
                          products.From(side, 0),
                          others,
                          length};
    side == 1 ? LaunchPass<true>(wave, pass) : LaunchPass<false>(wave, pass);
  }
  return {{a, tau, n, n}, {a.Transposed().From(1, 0), tau.From(1, 0), n - 1, n - 1}};
}

// Without symmetry, a step takes a pass for each side. The one along rows finishes the reflector
// before, by a -= v z^T, and finds y = a tau v. The one along columns makes a -= y v^H, and finds
// z^T = (tau v)^H a. Each v is padded with zeros to the length n.
template <class S>
Reflectors<S> ReflectToHessenberg(Wave wave, const Stack<S>& a, int n, const Stack<S>& tau) {
  const Stack<S> vectors = wave.Scratch<S>(5, n), scaled = vectors.From(2, 0);
  const Stack<S> y = vectors.From(3, 0), z = vectors.From(4, 0);
  for (int k = 0; k < n; ++k) {
    const Stack<S> v = vectors.From(k % 2, 0), last_v = vectors.From(1 - k % 2, 0);
    const int length = n - k - 1;
    ForEachPart(wave, OneBlock(n), [=] __device__(const BlockTeam& team, int member, int) {
      const Matrix<S> column = a.Of(member).Column(k), next = v.Of(member);
      const Matrix<S> before = last_v.Of(member), weights = z.Of(member);
      if (k == 0) ForEach(team, 0, n, [&](int i) { before[i] = weights[i] = S{}; });
      ForEach(team, 0, n, [&](int i) {
        const S entry = i < k ? S{} : MinusProduct(column[i], before[i], weights[k]);
        if (i == k) column[i] = entry;
        next[i] = i == k ? S{} : entry;
      });
      if (length == 0) return;
      S& factor = tau.Of(member)[k];
      KeepReflector(team, next.From(0, k + 1), length, column.From(0, k + 1), factor,
                    column[k + 1]);
      Share(team, 0, n, [&](int i) { scaled.Of(member)[i] = factor * next[i]; });
    });
    if (length == 0) break;
    const Stack<S> rest = a.From(0, k + 1), rest_of_z = z.From(0, k + 1);
    LaunchPass<true>(wave,
                     Pass<S, 1>{rest, last_v, rest_of_z, scaled.From(0, k + 1), y, n, length});
    LaunchPass<false>(wave, Pass<S, 1>{rest.Transposed(), v.From(0, k + 1).ConjugatedIf(true), y,
                                       scaled.ConjugatedIf(true), rest_of_z, length, n});
  }
  return {a.From(1, 0), tau, n - 1, n - 1};
}

#define INSTANTIATE(S)                                                                   \
  template Reflectors<S> Tridiagonalize(Wave, const Stack<S>&, int, const Stack<S>&,     \
                                        const Stack<double>&);                           \
  template BidiagonalBases<S> Bidiagonalize(Wave, const Stack<S>&, int, const Stack<S>&, \
                                            const Stack<double>&);                       \
  template Reflectors<S> ReflectToHessenberg(Wave, const Stack<S>&, int, const Stack<S>&);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

}  // namespace jaxkernels::blocked
