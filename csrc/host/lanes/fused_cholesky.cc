#include "algorithms/steps/cholesky.h"
#include "host/lanes/fused_arrays.h"

namespace jaxkernels::fused {
namespace {

template <class V, class Size>
struct Factorization {
  using Storage = Room<V, Size, 1, 0>;

  static void Solve(const DirectProblem& direct, void* const* arguments, void* workspace) {
    const CholeskyProblem& problem = direct.cholesky;
    const Size n = OrderAs<Size>(problem.n);
    const auto lower = [&](void* array) JK_LAMBDA {
      return InArray<V>(array, direct.blocks, n).TransposedIf(!problem.lower);
    };
    Storage room(n, workspace);
    const Matrix<V> a = room.matrix();
    CopyMatrix(a, lower(arguments[0]), n, n);
    IntegerArray<V>(arguments[2], direct.blocks)
        .Store(0, Cholesky(SerialTeam{}, a, n, problem.symmetrize));
    CopyMatrix(lower(arguments[1]), a, n, n);
  }
};

}  // namespace

template <>
void ChooseCholesky<kIsa>(DirectProblem& problem) {
  ChooseSolver<Factorization>(problem, problem.cholesky.dtype, problem.cholesky.n);
}

}  // namespace jaxkernels::fused
