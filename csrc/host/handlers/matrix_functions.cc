#include "host/matrix_functions.h"

#include <algorithm>

namespace jaxkernels {
namespace {

template <MatrixFunction kFunction>
void RunExponential(const Call& call) {
  const int n = call.Size('n');
  if (n == 0) return;
  const auto lanes = ChooseLanes(kExponentialCrossovers, call.dtype, call.batch, n);
  if (!lanes) return ExponentialWithBlas(call, kFunction != MatrixFunction::kExponential);
  WithIsa(*lanes, [&]<Isa kIsa>() { MatrixFunctionInLanes<kIsa>(call, kFunction); });
}

template <MatrixFunction kFunction>
void RunTriangular(const Call& call) {
  const int n = call.Size('n'), m = kFunction == MatrixFunction::kSylvester ? call.Size('m') : n;
  if (m == 0 || n == 0) return;
  const auto lanes =
      ChooseLanes(kTriangularFunctionCrossovers, call.dtype, call.batch, std::max(m, n));
  WithIsa(lanes.value_or(Isa::kScalar),
          [&]<Isa kIsa>() { MatrixFunctionInLanes<kIsa>(call, kFunction); });
}

const Registration registrations[] = {
    {kExpm, RunExponential<MatrixFunction::kExponential>},
    {kExpmFrechet, RunExponential<MatrixFunction::kExponentialDerivative>},
    {kTrsqrt, RunTriangular<MatrixFunction::kRoot>},
    {kTrlog, RunTriangular<MatrixFunction::kLogarithm>},
    {kTrsyl, RunTriangular<MatrixFunction::kSylvester>},
};

}  // namespace
}  // namespace jaxkernels
