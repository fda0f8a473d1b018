// Solves (L + shift I) x = b or its transpose, where L is the lower triangle of a matrix.
#include "jaxkernels/operation.h"

using namespace jaxkernels;

// T holds a number of each of several members on a CPU, and of one on a GPU.
template <class T>
struct ShiftedSolve {
  int n;
  double shift;
  bool transpose;
  Array<T> a, b;

  explicit ShiftedSolve(Plan<T>& plan)
      : n(plan.Size('n')),
        shift(plan.Real("shift")),
        transpose(plan.Flag("transpose")),
        a(plan.Operand(0)),
        b(plan.Result(0, plan.Operand(1))) {}

  JAXKERNELS_INLINE void Run(const auto& team, const auto& work) const {
    // Read backwards, the transpose is lower triangular too.
    const Matrix<T> l = transpose ? work(a).Transposed().Reversed(n) : work(a);
    const Matrix<T> x = transpose ? work(b).ColumnsReversed(n) : work(b);
    for (int j = 0; j < n; ++j) {
      Once(team, [&] { x[j] /= l(j, j) + Splat<T>(shift); });
      ForEach(team, j + 1, n, [&](int i) { x[i] -= l(i, j) * x[j]; });
    }
  }
};

JAXKERNELS_REGISTER_OPERATION(ShiftedSolve, "shifted_solve", "a:(n,n), b:(n) -> x:(n)",
                              "shift:float64, transpose:bool", "float32,float64");
