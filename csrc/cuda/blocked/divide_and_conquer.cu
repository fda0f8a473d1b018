// From blocks of one column up, a level at a time. Only the blocks on the diagonal of the vectors
// are ever read or written.
#include <bit>

#include "cuda/blocked/divide_and_conquer.h"
#include "cuda/blocked/merge.h"
#include "cuda/blocked/product.h"

namespace jaxkernels::blocked {
namespace {

// to = diag(the halves of `from`) mixing, for each merge of a level.
template <class R>
void MixVectors(const Wave& wave, const Stack<R>& to, const Stack<R>& from, const Stack<R>& mixing,
                int n, int level) {
  if (const int size = CeilDiv(n, 1 << level); size <= tuning::kLargestPlainMerge) {
    const Grid block = OneBlock(size * size / 4);
    return ForEachPart(wave, {1 << level, block.threads},
                       [=] __device__(const BlockTeam& team, int member, int k) {
                         const Halves halves(n, level, k);
                         const int begin = halves.begin, count = halves.end - begin,
                                   half = halves.middle - begin;
                         const Matrix<R> a = from.Of(member).From(begin, begin);
                         const Matrix<R> b = mixing.Of(member).From(begin, begin);
                         const Matrix<R> c = to.Of(member).From(begin, begin);
                         ShareEntries(team, count, count, [&](int i, int j) {
                           R sum = 0;
                           for (int p = i < half ? 0 : half; p < (i < half ? half : count); ++p) {
                             sum += a(i, p) * b(p, j);
                           }
                           c(i, j) = sum;
                         });
                       });
  }
  for (int k = 0; k < 1 << level; ++k) {
    const auto [begin, middle, end] = Halves(n, level, k);
    for (const auto& [top, rows] : {std::pair{begin, middle - begin}, {middle, end - middle}}) {
      Multiply<R>(wave, Update::kSet, to.From(top, begin), {from.From(top, top)},
                  {mixing.From(top, begin)}, rows, end - begin, rows);
    }
  }
}

}  // namespace

template <class R, bool kSingular>
struct Progress {
  int columns;
  Stack<double> band, values;
  Stack<MergeEntry<kSingular>> entries;
  Stack<R> right, left, mixing, left_mixing;
  int32_t* status;

  // A tridiagonal matrix is torn at every coupling.
  __device__ void Start(const BlockTeam& team, int member) const {
    const Matrix<double> given = band.Of(member);
    Share(team, 0, columns, [&](int j) {
      values.Of(member)[j] =
          kSingular ? 0 : given(0, j) - Abs(given(1, j)) - (j > 0 ? Abs(given(1, j - 1)) : 0);
      right.Of(member)(j, j) = left.Of(member)(j, j) = 1;
    });
  }

  __device__ void Advance(const BlockTeam& team, int member, Halves halves) const {
    const int begin = halves.begin;
    const auto block = [&](const Stack<R>& stack) { return stack.Of(member).From(begin, begin); };
    if (halves.end - begin == 1) {
      if (team.Rank() == 0) block(mixing)[0] = block(left_mixing)[0] = 1;
      return;
    }
    Merge<R, kSingular> merge(team, halves.end - begin, halves.middle - begin,
                              values.Of(member).data + begin, entries.Of(member).data + begin);
    const bool converged = merge.Run(band.Of(member).From(0, halves.middle - 1), block(right),
                                     block(mixing), block(left_mixing));
    if (!converged && status[member] == 0) status[member] = kStatusUnconverged;
  }

  __device__ void Sort(const BlockTeam& team, int member, R unit, R* sorted, int32_t* order) const {
    const double* const found = values.Of(member).data;
    const int n = columns - kSingular;
    const double sign = kSingular ? -1 : 1;
    Share(team, 0, n, [&](int j) { order[j] = j; });
    const bool failed = team.Any(status[member] != 0);
    team.Sync();
    Share(team, 0, n, [&](int j) {
      const double mine = sign * found[j];
      int place = 0;
      for (int i = 0; i < n; ++i) place += i < j ? sign * found[i] <= mine : sign * found[i] < mine;
      if (!failed) order[place] = j;
      sorted[failed ? j : place] = failed ? AllNaN<R>() : static_cast<R>(found[j]) * unit;
    });
  }
};

// A bidiagonal matrix gets one more column, of zeros.
template <class R, bool kSingular>
Spectrum<R> Diagonalize(Wave& wave, const Stack<double>& band, int n, const R* units,
                        const Stack<R>& values, int32_t* status) {
  const int columns = n + kSingular;
  const auto square = [&] { return wave.Scratch<R>(columns, columns); };
  const Stack<R> right = square(), mixing = square();
  Progress<R, kSingular> progress{columns,
                                  band,
                                  wave.Scratch<double>(1, columns),
                                  wave.Scratch<MergeEntry<kSingular>>(1, columns),
                                  right,
                                  kSingular ? square() : right,
                                  mixing,
                                  kSingular ? square() : mixing,
                                  status};
  Stack<R> spare = square();
  const Stack<int32_t> order = wave.Scratch<int32_t>(1, n);
  ForEachPart(wave, OneBlock(n), [=] __device__(const BlockTeam& team, int member, int) {
    progress.Start(team, member);
  });
  for (int level = std::bit_width(columns - 1u) - 1; level >= 0; --level) {
    ForEachPart(wave, {1 << level, OneBlock(CeilDiv(columns, 1 << level)).threads},
                [=] __device__(const BlockTeam& team, int member, int k) {
                  progress.Advance(team, member, Halves(columns, level, k));
                });
    MixVectors(wave, spare, progress.right, progress.mixing, columns, level);
    std::swap(spare, progress.right);
    if (!kSingular) continue;
    MixVectors(wave, spare, progress.left, progress.left_mixing, columns, level);
    std::swap(spare, progress.left);
  }
  ForEachPart(wave, OneBlock(n), [=] __device__(const BlockTeam& team, int member, int) {
    progress.Sort(team, member, units[member], values.Of(member).data, order.Of(member).data);
  });
  return {progress.right, progress.left, order};
}

template <class S>
void Embed(const Wave& wave, const Stack<S>& to, int m, int p, const Stack<RealOf<S>>& vectors,
           const Stack<int32_t>& order, int n) {
  Assign(wave, to, m, p, [=] __device__(int member, int i, int j) {
    return FromParts<S>(i < n && j < n ? vectors.Of(member)(i, order.Of(member)[j]) : i == j);
  });
}

#define INSTANTIATE_BAND(R, kSingular)                                                       \
  template Spectrum<R> Diagonalize<R, kSingular>(Wave&, const Stack<double>&, int, const R*, \
                                                 const Stack<R>&, int32_t*);
INSTANTIATE_BAND(float, false)
INSTANTIATE_BAND(float, true)
INSTANTIATE_BAND(double, false)
INSTANTIATE_BAND(double, true)

#define INSTANTIATE(S)                                                                 \
  template void Embed(const Wave&, const Stack<S>&, int, int, const Stack<RealOf<S>>&, \
                      const Stack<int32_t>&, int);
JK_FOR_EACH_ELEMENT(INSTANTIATE)

}  // namespace jaxkernels::blocked
