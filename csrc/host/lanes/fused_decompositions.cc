// Only unrolled orders: for larger ones, copying to the target costs little beside its iterations.
#include "algorithms/cholesky.h"
#include "algorithms/jacobi.h"
#include "algorithms/qr.h"
#include "algorithms/scaling.h"
#include "host/lanes/fused_arrays.h"
#include "host/tuning.h"

namespace jaxkernels::fused {
namespace {

template <class V, class Rows, class Columns>
JK_INLINE void StoreResult(void* array, ptrdiff_t blocks, Matrix<V> result, Rows rows,
                           Columns columns, V status) {
  FillFailed(result, rows, columns, status);
  CopyMatrix(InArray<V>(array, blocks, columns), result, rows, columns);
}

template <class V, class Size>
void Eigh(const DirectProblem& direct, void* const* arguments, void*) {
  constexpr Size n;
  const DecompositionProblem problem = direct.decomposition;
  const ptrdiff_t blocks = direct.blocks;
  Room<V, Size, 2, 1> room(n, nullptr);
  const Matrix<V> a = room.matrix(0), vectors = room.matrix(1), values{room.column(0), n};
  CopyMatrix(a, InArray<V>(arguments[0], blocks, n).TransposedIf(!problem.lower), n, n);
  PrepareHermitian(a, n, problem.symmetrize);
  const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/true>(a, n, n);
  const V status = scaling.Status(JacobiEigh(a, n, values.data, problem.with_vectors, vectors));
  For(0, n, [&](int j) JK_LAMBDA { values(0, j) *= scaling.unit; });
  StoreResult(arguments[1], blocks, values, Fixed<1>{}, n, status);
  if (problem.with_vectors) StoreResult(arguments[2], blocks, vectors, n, n, status);
  IntegerArray<V>(arguments[3], blocks).Store(0, status);
}

template <class V, class Size>
void Svd(const DirectProblem& direct, void* const* arguments, void*) {
  constexpr Size n;
  const bool with_vectors = direct.decomposition.with_vectors;
  const ptrdiff_t blocks = direct.blocks;
  Room<V, Size, 3, 1> room(n, nullptr);
  const Matrix<V> a = room.matrix(0), u = room.matrix(1), v = room.matrix(2);
  const Matrix<V> values{room.column(0), n};
  CopyMatrix(a, InArray<V>(arguments[0], blocks, n), n, n);
  const Scaling<V> scaling = ScaleToWorkingRange</*kLowerOnly=*/false>(a, n, n);
  const V status = scaling.Status(JacobiSvd(a, n, values.data, with_vectors, u, v));
  For(0, n, [&](int j) JK_LAMBDA { values(0, j) *= scaling.unit; });
  StoreResult(arguments[1], blocks, values, Fixed<1>{}, n, status);
  if (with_vectors) {
    StoreResult(arguments[2], blocks, u, n, n, status);
    StoreResult(arguments[3], blocks, v.Transposed(), n, n, status);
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
  FactorQr(a, n, n, tau.data);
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
