#include "algorithms/ops/exponential.h"

#include "host/exponential.h"
#include "host/lapack/openblas.h"
#include "host/lapack/threads.h"
#include "host/scratch.h"
#include "registry/dispatch.h"

namespace jaxkernels {
namespace {

struct BlasTeam : SerialTeam {
  template <class S>
  void SubtractSquareProduct(Matrix<S> c, Matrix<S> a, Matrix<S> b, int rows, int n) const {
    const S one = FromParts<S>(1), minus_one = FromParts<S>(-1);
    JK_BLAS(S, gemm)
    (CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, n, n, BlasScalar(minus_one), a.data,
     a.row_stride, b.data, b.row_stride, BlasScalar(one), c.data, c.row_stride);
  }
};

template <class S, class R = RealOf<S>>
void Exponentiate(const Call& member, const ExponentialOperation<S>& operation,
                  const Needs<R>& needs, std::byte* memory) {
  const auto work = [&]<class Entry>(const Array<Entry>& array) {
    return Matrix<Entry>{reinterpret_cast<Entry*>(memory + array.offset), array.stride};
  };
  const auto [result, rows, length, integers] = needs.stores[0];
  for (int i = 0; i < member.num_operands; ++i) {
    Copy(SerialTeam{}, work(needs.loads[i].array), {member.operands[i].As<R>(), length}, rows,
         length);
  }
  operation.Run(BlasTeam{}, work);
  Copy(SerialTeam{}, {member.results[0].As<R>(), length}, work(result), rows, length);
}

}  // namespace

void ExponentialWithBlas(const Call& call, bool derivative) {
  WithElement(call.dtype, [&]<class S>() {
    Plan<S> plan(call);
    const ExponentialOperation<S> operation(plan, derivative);
    const Needs<RealOf<S>>& needs = CheckedNeeds(plan);
    ForEachLapackShare(*call.threads, call.batch, call.Size('n'),
                       Nanoseconds(call.dtype, 0, needs.products),
                       [&](int64_t begin, int64_t end, int threads) {
                         const Scratch<std::byte> memory(needs.bytes);
                         const BlasLease lease(threads);
                         for (int64_t i = begin; i < end; ++i) {
                           Exponentiate(call.OneMember(i), operation, needs, memory.data());
                         }
                       });
  });
}

}  // namespace jaxkernels
