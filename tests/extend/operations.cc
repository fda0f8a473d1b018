// Operations that use all that jaxkernels/operation.h promises.
#include "jaxkernels/operation.h"

using namespace jaxkernels;

namespace {

// Centres the rows of x, scales them by the shared weights, and reports on the result.
template <class T>
struct Centre {
  using V = RealOf<T>;
  int m, n, passes;
  Array<T> x, means, total;
  Array<V> weights, largest, count;

  explicit Centre(Plan<T>& plan)
      : m(plan.Size('m')),
        n(plan.Size('n')),
        passes(plan.Integer("passes")),
        x(plan.Result(0, plan.Operand(0))),
        means(plan.Scratch(1, m)),
        total(plan.Result(1)),
        weights(plan.template Operand<V>(1)),
        largest(plan.template Result<V>(2)),
        count(plan.template Result<V>(3)) {
    plan.Expect(3.0 * m * n, m);
  }

  JAXKERNELS_INLINE void Run(const auto& team, const auto& work) const {
    const Matrix<T> a = work(x), mean = work(means);
    for (int pass = 0; pass < passes; ++pass) {
      ForEach(team, 0, m, [&](int i) {
        mean[i] = T{};
        for (int j = 0; j < n; ++j) mean[i] = mean[i] + a(i, j) * Splat<V>(1.0 / n);
      });
      ForEachEntry(team, m, n,
                   [&](int i, int j) { a(i, j) = (a(i, j) - mean[i]) * work(weights)[j]; });
    }
    const T sum = Sum(team, 0, m, [&](int i) { return Conj(a(i, 0)); });
    const V most = Largest(team, 0, m, [&](int i) { return Sqrt(AbsSquared(a(i, 0))); });
    const V positive =
        Sum(team, 0, m, [&](int i) { return Select(Re(a(i, 0)) > V{}, Splat<V>(1), V{}); });
    Once(team, [&] {
      work(total)[0] = sum;
      work(largest)[0] = most;
      work(count)[0] = positive;
    });
  }
};

template <class T>
struct Forgetful {
  explicit Forgetful(Plan<T>& plan) { plan.Operand(0); }
  JAXKERNELS_INLINE void Run(const auto&, const auto&) const {}
};

}  // namespace

JAXKERNELS_REGISTER_OPERATION(
    Centre, "test_centre",
    "x:(m,n), shared w:int32(n) -> y:(m,n), total:(), largest:real(), count:int32()",
    "passes:int64", "float32,complex128");
JAXKERNELS_REGISTER_OPERATION(Forgetful, "test_forgetful", "x:(n) -> y:(n)", "", "float32");
