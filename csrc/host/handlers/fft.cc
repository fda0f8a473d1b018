// The handlers of the transforms. One over three axes is split into passes along one.
#include "host/fft.h"

#include <algorithm>

#include "host/parallel.h"
#include "host/scratch.h"
#include "registry/specs/fft.h"

namespace jaxkernels::fft {
namespace {

template <class Scalar>
class Transform {
 public:
  Transform(const Call& call, Kind kind)
      : call_(call),
        kind_(kind),
        inverse_(call.Flag("inverse")),
        scale_(static_cast<Scalar>(call.Find("scale").real)),
        l_(call.Size('l')),
        m_(call.Size('m')),
        n_(call.Size('n')),
        width_(kind == Kind::kComplex ? n_ : n_ / 2 + 1) {}

  void Run() {
    const int64_t rows = l_ * m_, batch = call_.batch;
    if (rows == 0 || n_ == 0) {
      const int64_t empty_sums = kind_ == Kind::kFromReal ? batch * rows : 0;
      std::fill_n(call_.results[0].As<Scalar>(), 2 * empty_sums, Scalar{0});
      return;
    }
    plan_n_ = FindPlan<Scalar>(n_, kind_ == Kind::kComplex ? Signal::kComplex : Signal::kReal);
    if (rows == 1) return RunMembers(0, batch);
    if (l_ > 1) plan_l_ = FindPlan<Scalar>(l_, Signal::kComplex);
    if (m_ > 1) plan_m_ = FindPlan<Scalar>(m_, Signal::kComplex);

    // A block of 16 members fills whole vectors in every pass.
    const int64_t bytes = rows * width_ * 2 * sizeof(Scalar), fitting = kBlockBytes / bytes;
    const int64_t block = fitting >= 16 ? fitting / 16 * 16 : std::max<int64_t>(fitting, 1);
    const int64_t blocks = (batch + block - 1) / block;
    // Threads take whole blocks if there are plenty, and otherwise share each pass.
    const bool plenty = blocks >= (fitting ? 1 : 4) * AvailableThreads(*call_.threads);
    ParallelFor(*call_.threads, blocks, plenty ? block * bytes / 4.0 : 0,
                [&](int64_t begin, int64_t end) {
                  for (int64_t first = begin * block; first < end * block; first += block) {
                    RunMembers(first, std::min(block, batch - first));
                  }
                });
  }

 private:
  void RunMembers(int64_t first, int64_t count) const {
    const int64_t rows = l_ * m_;
    const Scalar* from = call_.operands[0].As<const Scalar>() +
                         first * rows * (kind_ == Kind::kFromReal ? n_ : 2 * width_);
    Scalar* const to =
        call_.results[0].As<Scalar>() + first * rows * (kind_ == Kind::kToReal ? n_ : 2 * width_);
    if (kind_ != Kind::kToReal || rows == 1) {
      RunRows(from, to, count);
      RunColumns(to, to, count);
    } else {
      const Scratch<Scalar> spectra(count * rows * 2 * width_);
      RunColumns(from, spectra.data(), count);
      RunRows(spectra.data(), to, count);
    }
  }

  void RunRows(const Scalar* from, Scalar* to, int64_t count) const {
    RunPass({kind_, plan_n_.get(), from, to, count * l_ * m_, n_, 1, inverse_, scale_}, count);
  }

  void RunColumns(const Scalar* from, Scalar* to, int64_t count) const {
    if (m_ > 1) {
      RunPass(
          {Kind::kComplex, plan_m_.get(), from, to, count * l_ * width_, m_, width_, inverse_, 1},
          count);
      from = to;
    }
    if (l_ > 1) {
      const int64_t stride = m_ * width_;
      RunPass({Kind::kComplex, plan_l_.get(), from, to, count * stride, l_, stride, inverse_, 1},
              count);
    }
  }

  // Instruction sets round differently, so the choice must be the same for every block.
  void RunPass(const Pass<Scalar>& pass, int64_t count) const {
    const bool alone = call_.batch * (pass.lines / count) == 1;
    WithIsa(alone || pass.plan->length > kLongestInLanes ? Isa::kScalar : ActiveIsa(),
            [&]<Isa kIsa>() { RunInLanes<kIsa>(*call_.threads, pass); });
  }

  const Call& call_;
  const Kind kind_;
  const bool inverse_;
  const Scalar scale_;
  const int64_t l_, m_, n_;
  const int64_t width_;  // Of a row of complex numbers.
  std::shared_ptr<const Plan<Scalar>> plan_l_, plan_m_, plan_n_;
};

template <Kind kKind>
void RunTransform(const Call& call) {
  if (RealDType(call.dtype) == DType::kFloat32) return Transform<float>(call, kKind).Run();
  Transform<double>(call, kKind).Run();
}

template <class Scalar>
void RunCosinesOf(const Call& call) {
  if (call.HasEmptyResults()) return;
  const Cosines<Scalar> kind = CosinesOf<Scalar>(call);
  const auto plan =
      FindPlan<Scalar>(kind.Points(), kind.type == 1 ? Signal::kReal : Signal::kCosine);
  const int64_t width = RealColumns(call);
  const CosinePass<Scalar> pass{plan.get(),
                                call.operands[0].As<const Scalar>(),
                                call.results[0].As<Scalar>(),
                                call.batch * width,
                                width,
                                kind};
  WithIsa(pass.lines == 1 || plan->length > kLongestInLanes ? Isa::kScalar : ActiveIsa(),
          [&]<Isa kIsa>() { RunInLanes<kIsa>(*call.threads, pass); });
}

void RunCosines(const Call& call) {
  if (RealDType(call.dtype) == DType::kFloat32) return RunCosinesOf<float>(call);
  RunCosinesOf<double>(call);
}

const Registration registrations[] = {
    {kDct, RunCosines},
    {kFft, RunTransform<Kind::kComplex>},
    {kRfft, RunTransform<Kind::kFromReal>},
    {kIrfft, RunTransform<Kind::kToReal>},
};

}  // namespace
}  // namespace jaxkernels::fft
