// Only unrolled orders: for larger ones, copying to the target costs little beside its iterations.
#include "algorithms/ops/eigh.h"
#include "algorithms/ops/svd.h"
#include "host/lanes/fused_arrays.h"
#include "host/tuning.h"

namespace jaxkernels::fused {
namespace {

template <class V, class Size>
void Eigh(const DirectProblem& direct, void* const* arguments, void*) {
  constexpr Size n;
  const DecompositionProblem problem = direct.decomposition;
  const ptrdiff_t blocks = direct.blocks;
  Room<V, Size, 2, 1> room(n, nullptr);
  const Matrix<V> a = room.matrix(0), vectors = room.matrix(1), values{room.column(0), n};
  CopyMatrix(a, InArray<V>(arguments[0], blocks, n).TransposedIf(!problem.lower), n, n);
  const V status =
      UnrolledEigh(a, n, {true, problem.symmetrize}, values.data, problem.with_vectors, vectors);
  CopyMatrix(InArray<V>(arguments[1], blocks, n), values, Fixed<1>{}, n);
  if (problem.with_vectors) CopyMatrix(InArray<V>(arguments[2], blocks, n), vectors, n, n);
  IntegerArray<V>(arguments[3], blocks).Store(0, status);
}

template <class V, class Size>
void Svd(const DirectProblem& direct, void* const* arguments, void*) {
  constexpr Size n;
  const bool with_vectors = direct.decomposition.with_vectors;
  const ptrdiff_t blocks = direct.blocks;
  Room<V, Size, 3, 1> room(n, nullptr);
  const Matrix<V> a = room.matrix(0), u = room.matrix(1), vh = room.matrix(2);
  const Matrix<V> values{room.column(0), n};
  CopyMatrix(a, InArray<V>(arguments[0], blocks, n), n, n);
  const V status = UnrolledSvd(a, n, values.data, with_vectors, u, vh);
  CopyMatrix(InArray<V>(arguments[1], blocks, n), values, Fixed<1>{}, n);
  if (with_vectors) {
    CopyMatrix(InArray<V>(arguments[2], blocks, n), u, n, n);
    CopyMatrix(InArray<V>(arguments[3], blocks, n), vh, n, n);
  }
  IntegerArray<V>(arguments[4], blocks).Store(0, status);
}

template <class V, class Size>
void Qr(const DirectProblem& direct, void* const* arguments, void*) {
  constexpr Size n;
  const ptrdiff_t blocks = direct.blocks;
  Room<V, Size, 1, 1> room(n, nullptr);
  const Matrix<V> a = room.matrix(), tau{room.column(0), n};
  CopyMatrix(a, InArray<V>(arguments[0], blocks, n), n, n);
  FactorQr(SerialTeam{}, a, n, n, tau.data);
  CopyMatrix(InArray<V>(arguments[1], blocks, n), a, n, n);
  CopyMatrix(InArray<V>(arguments[2], blocks, n), tau, Fixed<1>{}, n);
}

template <class V>
void Choose(DirectProblem& direct) {
  // Narrow vectors do not repay the build time.
  if constexpr (sizeof(V) >= 32) {
    const DecompositionProblem& problem = direct.decomposition;
    if (problem.n < 2 || problem.n > kLargestUnrolled) return;
    WithFixed<2, kLargestUnrolled>(problem.n, [&]<class Size>(Size) {
      direct.solve = problem.goal == DecompositionGoal::kEigh  ? Eigh<V, Size>
                     : problem.goal == DecompositionGoal::kSvd ? Svd<V, Size>
                                                               : Qr<V, Size>;
    });
  }
}

}  // namespace

template <>
void ChooseDecomposition<kIsa>(DirectProblem& problem) {
  if (problem.decomposition.dtype == DType::kFloat32) return Choose<Lanes<float>>(problem);
  Choose<Lanes<double>>(problem);
}

}  // namespace jaxkernels::fused
