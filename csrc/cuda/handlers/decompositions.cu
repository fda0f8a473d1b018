#include "algorithms/ops/eigh.h"
#include "algorithms/ops/multiply_by_q.h"
#include "algorithms/ops/qr.h"
#include "algorithms/ops/svd.h"
#include "cuda/blocked/blocked.h"
#include "cuda/handlers/choices.h"
#include "cuda/runtime/driver.h"
#include "cuda/tuned/tuned.h"
#include "registry/specs/spectral.h"

namespace jaxkernels {
namespace {

template <QrGoal kGoal>
void RunQr(const Call& call) {
  const QrProblem problem = DecodeQr(call, kGoal);
  if (call.HasEmptyResults()) return;
  const int vectors = kGoal == QrGoal::kFactors ? problem.q_columns : 0;
  const bool faster =
      IsComplex(call.dtype) && std::min(problem.m, problem.n) > tuning::kLargestComplexQr;
  if (DecomposesBlocked(call, problem.m, problem.n, vectors, faster) && blocked::Qr(call, problem))
    return;
  if (MayUseTuned() &&
      (tuned::QrAlone(call, problem) || tuned::QrOnTile(call, problem) || tuned::Qr(call, problem)))
    return;
  RunOperationInOneKernel<kQr, QrOperation>(call, kGoal);
}

void RunOrmqr(const Call& call) {
  if (call.HasEmptyResults()) return;
  const int m = call.Size('m'), vectors = call.Size(call.Flag("left") ? 'c' : 'r');
  const bool large = int64_t{m} * std::max(call.Size('k'), 1) > tuning::kLargestArea;
  if (UsesBlocked(call, large, m, std::max(call.Size('n'), vectors)) && blocked::MultiplyByQ(call))
    return;
  if (MayUseTuned() && tuned::MultiplyByQ(call)) return;
  RunOperationInOneKernel<kOrmqr, MultiplyByQOperation>(call);
}

void RunEigh(const Call& call) {
  const int n = call.Size('n');
  if (UsesBlocked(call, n > tuning::kLargestOrder, n, n) && blocked::Eigh(call)) return;
  if (MayUseTuned() && (tuned::EighAlone(call) || tuned::EighInRows(call) || tuned::Eigh(call)))
    return;
  RunOperationInOneKernel<kSyevd, EighOperation>(call);
}

void RunSvd(const Call& call) {
  const int vectors = std::max(call.Size('p'), call.Size('q'));
  const bool faster = vectors > 0 && tuning::SvdDivides(call.Size('k'), ByteSize(call.dtype),
                                                        IsComplex(call.dtype), call.batch);
  if (DecomposesBlocked(call, call.Size('m'), call.Size('n'), vectors, faster) &&
      blocked::Svd(call))
    return;
  if (MayUseTuned() && (tuned::SvdAlone(call) || tuned::SvdInRows(call) || tuned::Svd(call)))
    return;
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
