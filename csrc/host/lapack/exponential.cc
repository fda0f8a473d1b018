#include "algorithms/matrix_functions/exponential.h"

#include <algorithm>

#include "host/lapack/openblas.h"
#include "host/lapack/threads.h"
#include "host/matrix_functions.h"
#include "host/scratch.h"
#include "host/serial_team.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

template <class S>
struct BlasTeam : SerialTeam<RealOf<S>> {
  void Subtract(Matrix<S> c, Matrix<S> a, Matrix<S> b, int rows, int n) const {
    const S one = FromParts<S>(1), minus_one = FromParts<S>(-1);
    JK_BLAS(S, gemm)
    (CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, n, n, BlasScalar(minus_one), a.data,
     a.row_stride, b.data, b.row_stride, BlasScalar(one), c.data, c.row_stride);
  }
};

template <class S>
void Exponentiate(const Call& call, const ExponentialPlan& plan, int64_t member, S* work) {
  const int64_t n = plan.n;
  for (int index = 0; index < plan.Operands(); ++index) {
    const Buffer& operand = call.operands[index];
    const S* const from = operand.As<const S>() + operand.Entry(member) * n * n;
    const Matrix<S> to = plan.Operand(index).In(work);
    for (int i = 0; i < n; ++i) std::copy_n(from + i * n, n, &to(i, 0));
  }
  plan.Run(BlasTeam<S>{}, work);
  const Matrix<S> x = plan.Result().In(work);
  S* const result = call.results[0].As<S>() + member * n * n;
  for (int i = 0; i < n; ++i) std::copy_n(&x(i, 0), n, result + i * n);
}

}  // namespace

void ExponentialWithBlas(const Call& call, bool derivative) {
  const ExponentialPlan plan{call.Size('n'), derivative};
  const double entries = (derivative ? 24.0 : 8.0) * plan.n * plan.n;
  const double cost = Nanoseconds(call.dtype, 8 * entries, entries * plan.n);
  WithElement(call.dtype, [&]<class S>() {
    ForEachLapackShare(*call.threads, call.batch, plan.n, cost,
                       [&](int64_t begin, int64_t end, int threads) {
                         const Scratch<S> work(plan.Elements());
                         const BlasLease lease(threads);
                         for (int64_t i = begin; i < end; ++i) {
                           Exponentiate(call, plan, i, work.data());
                         }
                       });
  });
}

}  // namespace jaxkernels
