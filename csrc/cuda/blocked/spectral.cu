// eigh and the SVD: a reduction to a band, divide and conquer, and the reflectors on its vectors.
#include "algorithms/steps/hermitian.h"
#include "cuda/blocked/blocked.h"
#include "cuda/blocked/divide_and_conquer.h"
#include "cuda/blocked/entries.h"
#include "cuda/blocked/reductions.h"
#include "cuda/blocked/vendor.h"
#include "registry/dispatch.h"

namespace jaxkernels::blocked {
namespace {

// By columns `a` is its own conjugate, and so are the vectors that it gets.
template <class S>
void DiagonalizeByVendor(Wave wave, const Vendor& vendor, const Stack<S>& a, const RealOf<S>* units,
                         int32_t* status) {
  using R = RealOf<S>;
  const int n = vendor.task.n;
  const Stack<R> values = wave.Result<R>(0, 1, n);
  NoteFailures(wave, status, vendor.Run(wave, a, values), kStatusUnconverged);
  Assign(wave, values, 1, n, [=] __device__(int member, int, int j) {
    return status[member] == 0 ? values.Of(member)(0, j) * units[member] : NotANumber<R>();
  });
  if (!vendor.task.vectors) return;
  Assign(wave, wave.Result<S>(1, n, n), n, n, [=] __device__(int member, int i, int j) {
    return status[member] == 0 ? Conj(a.Of(member)(j, i)) : AllNaN<S>();
  });
}

template <class S>
void RunEigh(Wave wave, const Vendor* vendor) {
  using R = RealOf<S>;
  const Call& call = wave.call();
  const int n = call.Size('n');
  const Triangle read{call.Flag("lower"), call.Flag("symmetrize")};
  const Stack<S> given = wave.Operand<S>(0, n, n), a = wave.Scratch<S>(n, n);
  const Stack<S> tau = wave.Scratch<S>(1, n);
  const Stack<double> band = wave.Scratch<double>(2, n);
  R* const units = wave.Scratch<R>(1, 1).data;
  int32_t* const status = wave.Result<int32_t>(2, 1, 1).data;
  Assign(wave, a, n, n, [=] __device__(int member, int i, int j) {
    const Matrix<S> input = given.Of(member);
    return i == j                  ? FromParts<S>(Re(input(i, i)))
           : read.symmetrize       ? HermitianMean(input(i, j), input(j, i))
           : read.lower == (j < i) ? input(i, j)
                                   : Conj(input(j, i));
  });
  Scale(wave, a, n, n, units, status);
  if (vendor) return DiagonalizeByVendor(wave, *vendor, a, units, status);
  const Reflectors<S> q = Tridiagonalize(wave, a, n, tau, band);
  const Spectrum<R> spectrum =
      Diagonalize<R, false>(wave, band, n, units, wave.Result<R>(0, 1, n), status);
  if (call.Size('p') == 0) return;
  const Stack<S> vectors = wave.Result<S>(1, n, n);
  Embed(wave, vectors, n, n, spectrum.right, spectrum.order, n);
  Reflect(wave, q, false, vectors.From(1, 0), n);
  SpoilFailed(wave, vectors, n, n, status);
}

// The tall one of A and its transpose is m by n, and is left diag(values) right^T. Unless it is
// square, QR reduces it first.
template <class S>
void RunSvd(Wave wave) {
  using R = RealOf<S>;
  const Call& call = wave.call();
  const int rows = call.Size('m'), columns = call.Size('n');
  const bool tall = rows >= columns;
  const int m = std::max(rows, columns), n = std::min(rows, columns);
  const int long_vectors = call.Size(tall ? 'p' : 'q');
  const Stack<S> upright = wave.Scratch<S>(m, n), a = m > n ? wave.Scratch<S>(n, n) : upright;
  const Stack<S> tau = wave.Scratch<S>(3, n);
  const Stack<double> band = wave.Scratch<double>(2, n);
  R* const units = wave.Scratch<R>(1, 1).data;
  int32_t* const status = wave.Result<int32_t>(3, 1, 1).data;
  Copy(wave, upright, wave.Operand<S>(0, rows, columns).TransposedIf(!tall), m, n);
  Scale(wave, upright, m, n, units, status);
  Reflectors<S> first{};
  if (m > n) {
    first = FactorQr(wave, upright, m, n, tau.From(2, 0));
    CopyUpper(wave, a, upright, n, n);
  }
  const BidiagonalBases<S> bases = Bidiagonalize(wave, a, n, tau, band);
  const Spectrum<R> spectrum =
      Diagonalize<R, true>(wave, band, n, units, wave.Result<R>(0, 1, n), status);
  if (long_vectors == 0) return;

  const Stack<S> u = wave.Result<S>(1, rows, call.Size('p'));
  const Stack<S> v = wave.Result<S>(2, call.Size('q'), columns).Transposed();
  const Stack<S> left = tall ? u : v, right = tall ? v : u;
  Embed(wave, left, m, long_vectors, spectrum.left, spectrum.order, n);
  Reflect(wave, bases.q, false, left, n);
  Reflect(wave, first, false, left, long_vectors);
  SpoilFailed(wave, left, m, long_vectors, status);
  Embed(wave, right, n, n, spectrum.right, spectrum.order, n);
  Reflect(wave, bases.p, false, right.From(1, 0), n);
  SpoilFailed(wave, right, n, n, status);
}

}  // namespace

bool Eigh(const Call& call) {
  const int n = call.Size('n');
  const cusolver::Task task{cusolver::Task::kEigh, n, n, false, call.Size('p') > 0};
  return WithElement(call.dtype, [&]<class S>() { return ForEachWave(call, task, RunEigh<S>); });
}

bool Svd(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return ForEachWave(call, RunSvd<S>); });
}

}  // namespace jaxkernels::blocked
