#include "host/decompositions.h"

#include <algorithm>

#include "host/operation.h"
#include "registry/specs/qr.h"
#include "registry/specs/spectral.h"

namespace jaxkernels {
namespace {

template <const Spec& kSpec, QrGoal kGoal>
void RunQr(const Call& call) {
  const QrProblem problem = DecodeQr(call, kGoal);
  const int order = OrderOfArea(problem.m, std::max(problem.n, problem.q_columns));
  if (problem.k > 0 && TryInLanes<kSpec>(call, kQrCrossovers, order)) return;
  QrWithLapack(problem, *call.threads);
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
  const int64_t panels = call.batch * std::max(vectors / kNarrowPanelColumns, 1);
  const auto lanes = ChooseLanes(kQrCrossovers, call.dtype, panels, order);
  if (!lanes || problem.k == 0) return MultiplyByQWithLapack(problem, *call.threads);
  WithIsa(*lanes, [&]<Isa kIsa>() { MultiplyByQInLanes<kIsa>(problem, *call.threads); });
}

void RunEigh(const Call& call) {
  if (TryInLanes<kSyevd>(call, kEighCrossovers, call.Size('n'))) return;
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
  EighWithLapack(problem, *call.threads);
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
  if (call.Size('k') > 0 && TryInLanes<kGesdd>(call, kSvdCrossovers, order)) return;
  SvdWithLapack(problem, *call.threads);
}

const Registration registrations[] = {
    {kGeqrf, RunQr<kGeqrf, QrGoal::kReflectors>},
    {kOrgqr, RunQr<kOrgqr, QrGoal::kQ>},
    {kQr, RunQr<kQr, QrGoal::kFactors>},
    {kOrmqr, RunOrmqr},
    {kSyevd, RunEigh},
    {kGesdd, RunSvd},
};

}  // namespace
}  // namespace jaxkernels
