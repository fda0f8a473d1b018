#include "host/decompositions.h"

#include <algorithm>
#include <cmath>

#include "host/decompositions_tuning.h"
#include "registry/specs/qr.h"
#include "registry/specs/spectral.h"

namespace jaxkernels {
namespace {

// Tall and wide matrices count by their area, which is what must fit in cache.
int OrderOfArea(double rows, double columns) { return static_cast<int>(std::sqrt(rows * columns)); }

void RunQr(const QrProblem& problem, ThreadPool& pool) {
  const int order = OrderOfArea(problem.m, std::max(problem.n, problem.q_columns));
  const auto lanes = ChooseLanes(kQrCrossovers, problem.dtype, problem.batch, order);
  if (!lanes || problem.k == 0) return QrWithLapack(problem, pool);
  QrWithLapack(problem, pool);  // LANES QrInLanes
}

void RunGeqrf(const Call& call) {
  const int m = call.Size('m');
  RunQr({QrGoal::kReflectors, call.dtype, call.batch, m, call.Size('n'), call.Size('k'), 0, m,
         call.operands[0].data, nullptr, nullptr, call.results[0].data, call.results[1].data},
        *call.threads);
}

void RunOrgqr(const Call& call) {
  const int n = call.Size('n');
  RunQr({QrGoal::kQ, call.dtype, call.batch, call.Size('m'), n, call.Size('k'), n, 0,
         call.operands[0].data, call.operands[1].data, call.results[0].data, nullptr, nullptr},
        *call.threads);
}

void RunFusedQr(const Call& call) {
  const int m = call.Size('m'), n = call.Size('n');
  RunQr({QrGoal::kFactors, call.dtype, call.batch, m, n, std::min(m, n), call.Size('p'),
         call.Size('s'), call.operands[0].data, nullptr, call.results[0].data, call.results[1].data,
         nullptr},
        *call.threads);
}

void RunOrmqr(const Call& call) {
  const QProductProblem problem{call.dtype,          call.batch,        call.Size('m'),
                                call.Size('n'),      call.Size('k'),    call.Size('r'),
                                call.Size('c'),      call.Flag("left"), call.Flag("adjoint"),
                                call.operands[0],    call.operands[1],  call.operands[2].data,
                                call.results[0].data};
  if (problem.rows == 0 || problem.columns == 0) return;
  const int vectors = problem.left ? problem.columns : problem.rows;
  const int order = OrderOfArea(problem.m, std::max(problem.k, std::min(vectors, kPanelColumns)));
  const auto lanes = ChooseLanes(kQrCrossovers, call.dtype, call.batch, order);
  if (!lanes || problem.k == 0) return MultiplyByQWithLapack(problem, *call.threads);
  MultiplyByQWithLapack(problem, *call.threads);  // LANES MultiplyByQInLanes
}

void RunEigh(const Call& call) {
  const EighProblem problem{call.dtype,
                            call.batch,
                            call.Size('n'),
                            call.Flag("lower"),
                            call.Flag("symmetrize"),
                            call.Size('p') > 0,
                            call.operands[0].data,
                            call.results[0].data,
                            call.results[1].data,
                            call.results[2].As<int32_t>()};
  if (problem.n == 0) {
    std::fill_n(problem.status, call.batch, 0);
    return;
  }
  const auto lanes = ChooseLanes(kEighCrossovers, call.dtype, call.batch, problem.n);
  if (!lanes) return EighWithLapack(problem, *call.threads);
  EighWithLapack(problem, *call.threads);  // LANES EighInLanes
}

void RunSvd(const Call& call) {
  const SvdProblem problem{call.dtype,
                           call.batch,
                           call.Size('m'),
                           call.Size('n'),
                           call.Size('p'),
                           call.Size('q'),
                           call.operands[0].data,
                           call.results[0].data,
                           call.results[1].data,
                           call.results[2].data,
                           call.results[3].As<int32_t>()};
  const int order =
      OrderOfArea(std::max(problem.m, problem.vh_rows), std::max(problem.n, problem.u_columns));
  const auto lanes = ChooseLanes(kSvdCrossovers, call.dtype, call.batch, order);
  if (!lanes || call.Size('k') == 0) return SvdWithLapack(problem, *call.threads);
  SvdWithLapack(problem, *call.threads);  // LANES SvdInLanes
}

const Registration registrations[] = {
    {kGeqrf, RunGeqrf}, {kOrgqr, RunOrgqr}, {kOrmqr, RunOrmqr},
    {kQr, RunFusedQr},  {kSyevd, RunEigh},  {kGesdd, RunSvd},
};

}  // namespace
}  // namespace jaxkernels
