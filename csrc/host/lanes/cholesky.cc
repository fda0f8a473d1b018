#include "algorithms/steps/cholesky.h"

#include "host/factorizations.h"
#include "host/lanes/batch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

template <class S, class Size>
void Factor(const CholeskyProblem& problem, ThreadPool& pool, Size n) {
  using T = Lanes<S>;
  const Part part = problem.symmetrize ? Part::kAll : problem.lower ? Part::kLower : Part::kUpper;
  const double cost = Nanoseconds(problem.dtype, 2.0 * n * n, n / 6.0 * n * n);
  ForEachShare<T>(pool, problem.batch, cost, [=](Groups<T> groups) {
    auto storage = MakeLanes<T>(n, n);
    const Matrix<T> a = storage.view();
    for (const Group<T> group : groups) {
      Pack(a, group.In(static_cast<const S*>(problem.a), n * n), n, n, n, part);
      // Only with constant strides does an unrolled kernel stay in registers.
      if (kIsFixed<Size> && !problem.lower) TransposeInPlace(SerialTeam{}, a, n);
      const Matrix<T> lower = a.TransposedIf(!kIsFixed<Size> && !problem.lower);
      group.Store(problem.status, Cholesky(SerialTeam{}, lower, n, problem.symmetrize));
      if (kIsFixed<Size> && !problem.lower) TransposeInPlace(SerialTeam{}, a, n);
      Unpack(group.In(static_cast<S*>(problem.factor), n * n), n, a, n, n);
    }
  });
}

}  // namespace

template <>
void CholeskyInLanes<kIsa>(const CholeskyProblem& problem, ThreadPool& pool) {
  WithElement(problem.dtype, [&]<class S>() {
    WithOrder<kLargestUnrolledCheap<S>>(problem.n, [&](auto n) { Factor<S>(problem, pool, n); });
  });
}

}  // namespace jaxkernels
