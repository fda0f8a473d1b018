// At the smallest orders Jacobi's methods, unrolled, beat the operations'.
#include "registry/specs/spectral.h"

#include "algorithms/ops/eigh.h"
#include "algorithms/ops/svd.h"
#include "host/lanes/driver.h"

namespace jaxkernels {
namespace {

template <class S, class Size>
void Eigh(const Call& call, Size n) {
  using T = Lanes<S>;
  const Triangle given{call.Flag("lower"), call.Flag("symmetrize")};
  const bool with_vectors = call.Size('p') > 0;
  const S* const input = call.operands[0].As<const S>();
  RealOf<S>* const w = call.results[0].As<RealOf<S>>();
  S* const v = call.results[1].As<S>();
  int32_t* const status = call.results[2].As<int32_t>();
  const double cost = Nanoseconds(call.dtype, 12.0 * n * n, 7.0 * n * n * n);
  ForEachShare<T>(*call.threads, call.batch, cost, [=](Groups<T> groups) {
    LaneMatrix<T, Size, Size> a(n, n), vectors(n, n);
    auto values = MakeLanes<RealOf<T>>(Fixed<1>{}, n);
    for (const Group<T> group : groups) {
      Pack(a.view(), group.In(input, n * n), n, n, n);
      group.Store(status, UnrolledEigh(a.view(), n, given, values.view().data, with_vectors,
                                       vectors.view()));
      Unpack(group.In(w, n), n, values.view(), Fixed<1>{}, n);
      if (with_vectors) Unpack(group.In(v, n * n), n, vectors.view(), n, n);
    }
  });
}

template <class S, class Size>
void Svd(const Call& call, Size n) {
  using T = Lanes<S>;
  const bool with_vectors = call.Size('p') > 0;
  const S* const input = call.operands[0].As<const S>();
  RealOf<S>* const s = call.results[0].As<RealOf<S>>();
  S *const u = call.results[1].As<S>(), *const vh = call.results[2].As<S>();
  int32_t* const status = call.results[3].As<int32_t>();
  const double cost = Nanoseconds(call.dtype, 29.0 * n * n, 12.0 * n * n * n);
  ForEachShare<T>(*call.threads, call.batch, cost, [=](Groups<T> groups) {
    LaneMatrix<T, Size, Size> a(n, n), left(n, n), right(n, n);
    auto values = MakeLanes<RealOf<T>>(Fixed<1>{}, n);
    for (const Group<T> group : groups) {
      Pack(a.view(), group.In(input, n * n), n, n, n);
      group.Store(status, UnrolledSvd(a.view(), n, values.view().data, with_vectors, left.view(),
                                      right.view()));
      Unpack(group.In(s, n), n, values.view(), Fixed<1>{}, n);
      if (!with_vectors) continue;
      Unpack(group.In(u, n * n), n, left.view(), n, n);
      Unpack(group.In(vh, n * n), n, right.view(), n, n);
    }
  });
}

}  // namespace

template <>
void RunInLanes<kIsa, kSyevd>(const Call& call) {
  const int n = call.Size('n');
  WithElement(call.dtype, [&]<class S>() {
    constexpr int kLargest = LargestJacobi(kIsComplex<S>);
    if (n < 2 || n > kLargest) return RunOperationOf<S, EighOperation<Lanes<S>>>(call);
    WithFixed<2, kLargest>(n, [&](auto order) { Eigh<S>(call, order); });
  });
}

template <>
void RunInLanes<kIsa, kGesdd>(const Call& call) {
  const int n = call.Size('n');
  WithElement(call.dtype, [&]<class S>() {
    constexpr int kLargest = LargestJacobi(kIsComplex<S>);
    if (call.Size('m') != n || n < 2 || n > kLargest) {
      return RunOperationOf<S, SvdOperation<Lanes<S>>>(call);
    }
    WithFixed<2, kLargest>(n, [&](auto order) { Svd<S>(call, order); });
  });
}

}  // namespace jaxkernels
