// One line of a Fourier transform in each lane.
#include "host/fft.h"

#include "algorithms/steps/fft/transforms.h"
#include "host/lanes/batch.h"
#include "host/lanes/fft_lines.h"

namespace jaxkernels::fft {
namespace {

// An inverse transform is the forward one between two conjugations. Real data needs none.
template <class Scalar>
class Lines {
 public:
  using V = Lanes<Scalar>;

  explicit Lines(const Pass<Scalar>& pass)
      : pass_(pass),
        plan_(*pass.plan),
        work_(FftWorkspace(plan_)),
        sign_(pass.inverse ? -1 : 1),
        scales_{Splat<V>(pass.scale),
                Splat<V>(pass.kind == Kind::kToReal ? pass.scale : sign_ * pass.scale)} {}

  void Transform(Group<V> group) const { pass_.stride == 1 ? Rows(group) : Columns(group); }

 private:
  // An even number of reals moves as half as many complex numbers.
  JK_INLINE void Rows(Group<V> group) const {
    const Kind kind = pass_.kind;
    const int64_t n = pass_.length, spectrum = kind == Kind::kComplex ? 2 * n : n / 2 * 2 + 2;
    const int64_t scalars_in = kind == Kind::kFromReal ? n : spectrum;
    const int64_t scalars_out = kind == Kind::kToReal ? n : spectrum;
    const Members<const Scalar> from = group.In(pass_.from, scalars_in);
    const Members<Scalar> to = group.In(pass_.to, scalars_out);

    const size_t bytes = scalars_in * sizeof(V);
    const bool prefetch = bytes >= kFewestPrefetchedBytes && bytes <= kMostPrefetchedBytes;
    const uintptr_t results = prefetch ? reinterpret_cast<uintptr_t>(to.at[0]) : 0;
    const uintptr_t next_group = prefetch ? reinterpret_cast<uintptr_t>(from.at[0]) + bytes : 0;

    if (scalars_in % 2 == 0) {
      LoadRows<2>(x(), from, scalars_in / 2, kind == Kind::kFromReal ? 1 : sign_, results);
    } else {
      LoadRows<1>(x(), from, scalars_in, sign_, results);
    }
    if (kind == Kind::kComplex) {
      TransformComplex(plan_, x());
    } else if (kind == Kind::kFromReal) {
      n % 2 ? TransformOddReal(plan_, x()) : TransformEvenReal(plan_, x());
    } else {
      n % 2 ? TransformOddHermitian(plan_, x()) : TransformEvenHermitian(plan_, x());
    }
    if (scalars_out % 2 == 0) {
      StoreRows<2>(to, x(), positions(), scalars_out / 2, scales_, next_group);
    } else {
      StoreRows<1>(to, x(), positions(), scalars_out, scales_, next_group);
    }
  }

  // A group's columns may belong to several matrices, so narrow ones fill the lanes too.
  JK_INLINE void Columns(Group<V> group) const {
    constexpr int kWidth = kWidthOf<V>;
    const int64_t n = pass_.length, width = pass_.stride;
    int64_t column = group.first % width, start = (group.first - column) * n;
    const bool adjacent = group.last_lane == kWidth - 1 && column + kWidth <= width;
    Members<const Scalar> from;
    Members<Scalar> to;
    for (int lane = 0; lane < kWidth; ++lane) {
      from.at[lane] = pass_.from + 2 * (start + column);
      to.at[lane] = pass_.to + 2 * (start + column);
      if (lane < group.last_lane && ++column == width) {
        column = 0;
        start += n * width;
      }
    }
    adjacent ? LoadColumns<true>(x(), from, 2 * width, n, sign_)
             : LoadColumns<false>(x(), from, 2 * width, n, sign_);
    TransformComplex(plan_, x());
    adjacent ? StoreColumns<true>(to, 2 * width, x(), positions(), n, scales_)
             : StoreColumns<false>(to, 2 * width, x(), positions(), n, scales_);
  }

  JK_INLINE Complex<V>* x() const { return work_.data(); }
  JK_INLINE const int64_t* positions() const { return plan_.positions.data(); }

  const Pass<Scalar>& pass_;
  const Plan<Scalar>& plan_;
  const Scratch<Complex<V>> work_;
  const Scalar sign_;
  const PartScales<V> scales_;
};

template <class Scalar>
void RunPass(ThreadPool& threads, const Pass<Scalar>& pass) {
  using V = Lanes<Scalar>;
  const double cycles_a_group = 40 + 10.0 * pass.plan->length + pass.plan->cost;
  ForEachShare<V>(threads, pass.lines, cycles_a_group / 3 / kWidthOf<V>, [&](Groups<V> groups) {
    const Lines<Scalar> lines(pass);
    for (const Group<V> group : groups) lines.Transform(group);
  });
}

}  // namespace

template <>
void RunInLanes<kIsa>(ThreadPool& threads, const Pass<float>& pass) {
  RunPass(threads, pass);
}

template <>
void RunInLanes<kIsa>(ThreadPool& threads, const Pass<double>& pass) {
  RunPass(threads, pass);
}

}  // namespace jaxkernels::fft
