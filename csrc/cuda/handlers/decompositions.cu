#include "algorithms/ops/eigh.h"
#include "algorithms/ops/multiply_by_q.h"
#include "algorithms/ops/qr.h"
#include "algorithms/ops/svd.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "cuda/tuned/tuned.h"
#include "registry/specs/spectral.h"

namespace jaxkernels {
namespace {

template <QrGoal kGoal>
void RunQr(const Call& call) {
  const QrProblem problem = DecodeQr(call, kGoal);
  NoteLimitOnArea(call, problem.m, problem.n, kGoal == QrGoal::kFactors ? problem.q_columns : 0);
  if (call.HasEmptyResults()) return;
  if (MayUseTuned() && (tuned::QrAlone(call, problem) || tuned::Qr(call, problem))) return;
  RunOperationInOneKernel<kQr, QrOperation>(call, kGoal);
}

void RunOrmqr(const Call& call) {
  NoteLimitOnArea(call, call.Size('m'), call.Size('k'));
  if (call.HasEmptyResults() || (MayUseTuned() && tuned::MultiplyByQ(call))) return;
  RunOperationInOneKernel<kOrmqr, MultiplyByQOperation>(call);
}

void RunEigh(const Call& call) {
  NoteLimitOnOrder(call, call.Size('n'));
  if (MayUseTuned() && (tuned::EighAlone(call) || tuned::Eigh(call))) return;
  RunOperationInOneKernel<kSyevd, EighOperation>(call);
}

void RunSvd(const Call& call) {
  NoteLimitOnArea(call, call.Size('m'), call.Size('n'), std::max(call.Size('p'), call.Size('q')));
  if (MayUseTuned() && (tuned::SvdAlone(call) || tuned::Svd(call))) return;
  RunOperationInOneKernel<kGesdd, SvdOperation>(call);
}

const Registration registrations[] = {
    {kGeqrf, RunQr<QrGoal::kReflectors>},
    {kOrgqr, RunQr<QrGoal::kQ>},
    {kQr, RunQr<QrGoal::kFactors>},
    {kOrmqr, RunOrmqr},
    {kSyevd, RunEigh},
    {kGesdd, RunSvd},
};

}  // namespace
}  // namespace jaxkernels
