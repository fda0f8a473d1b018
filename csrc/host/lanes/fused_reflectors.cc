// QR and products with Q of any shape, done in the result's own array.
#include "algorithms/steps/qr.h"
#include "host/lanes/fused_arrays.h"

namespace jaxkernels::fused {
namespace {

template <class V>
void Solve(const DirectProblem& direct, void* const* arguments, void*) {
  const auto [goal, dtype, m, n, k, rows, columns, left, adjoint] = direct.reflectors;
  const auto matrix = [&](int index, int width) { return InArray<V>(arguments[index], 1, width); };
  const auto vector = [&](int index) { return static_cast<V*>(arguments[index]); };
  switch (goal) {
    case ReflectorProblem::Goal::kFactor:
      CopyMatrix(matrix(1, n), matrix(0, n), m, n);
      return FactorQr(SerialTeam{}, matrix(1, n), m, n, vector(2));
    case ReflectorProblem::Goal::kFormQ:
      return FormQ(SerialTeam{}, matrix(0, n), vector(1), m, k, matrix(2, n), n);
    case ReflectorProblem::Goal::kMultiply:
      CopyMatrix(matrix(3, columns), matrix(2, columns), rows, columns);
      return Reflect(SerialTeam{}, Reflectors<V>{matrix(0, n), vector(1), m}, 0, k, adjoint == left,
                     matrix(3, columns).TransposedIf(!left), left ? columns : rows);
  }
}

}  // namespace

template <>
void ChooseReflectors<kIsa>(DirectProblem& problem) {
  if (problem.blocks != 1) return;
  const bool single = problem.reflectors.dtype == DType::kFloat32;
  problem.solve = single ? Solve<Lanes<float>> : Solve<Lanes<double>>;
}

}  // namespace jaxkernels::fused
