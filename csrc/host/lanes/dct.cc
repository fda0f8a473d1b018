// One line of a cosine or sine transform in each lane.
#include "algorithms/steps/fft/cosines.h"
#include "algorithms/steps/fft/transforms.h"
#include "host/fft.h"
#include "host/lanes/batch.h"

namespace jaxkernels::fft {
namespace {

template <class Scalar>
class CosineLines {
 public:
  using V = Lanes<Scalar>;

  explicit CosineLines(const CosinePass<Scalar>& pass)
      : pass_(pass),
        line_(pass.kind.n),
        work_(FftWorkspace(*pass.plan)),
        transform_(pass.kind, *pass.plan, line_.data(), work_.data()) {}

  void Transform(Group<V> group) const {
    Move(group, pass_.from);
    transform_.Prepare();
    if (transform_.IsReal()) {
      TransformOddReal(*pass_.plan, work_.data());
    } else {
      TransformComplex(*pass_.plan, work_.data());
    }
    transform_.Finish();
    Move(group, pass_.to);
  }

 private:
  static constexpr int kWidth = kWidthOf<V>;

  // Reads the lines if S is const, and otherwise writes them.
  template <class S>
  JK_OUTLINE void Move(Group<V> group, S* buffer) const {
    const int64_t n = pass_.kind.n, width = pass_.stride;
    V* const x = line_.data();
    if (width == 1) return packing::MoveRun(x, group.In(buffer, n), 0, static_cast<int>(n));
    Members<S> columns;
    for (int lane = 0; lane < kWidth; ++lane) {
      const int64_t line = group.Member(lane), column = line % width;
      columns.at[lane] = buffer + (line - column) * n + column;
    }
    if (group.last_lane < kWidth - 1 || group.first % width + kWidth > width) {
      for (int64_t j = 0; j < n; ++j) packing::MoveOne(x[j], columns, j * width);
    } else if constexpr (std::is_const_v<S>) {
      for (int64_t j = 0; j < n; ++j) memcpy(x + j, columns.at[0] + j * width, sizeof(V));
    } else {
      for (int64_t j = 0; j < n; ++j) memcpy(columns.at[0] + j * width, x + j, sizeof(V));
    }
  }

  const CosinePass<Scalar>& pass_;
  const Scratch<V> line_;
  const Scratch<Complex<V>> work_;
  const CosineTransform<V, Plan<Scalar>> transform_;
};

template <class Scalar>
void RunPass(ThreadPool& threads, const CosinePass<Scalar>& pass) {
  using V = Lanes<Scalar>;
  const double cycles_a_group = 40 + 8.0 * pass.kind.n + pass.plan->cost;
  ForEachShare<V>(threads, pass.lines, cycles_a_group / 3 / kWidthOf<V>, [&](Groups<V> groups) {
    const CosineLines<Scalar> lines(pass);
    for (const Group<V> group : groups) lines.Transform(group);
  });
}

}  // namespace

template <>
void RunInLanes<kIsa>(ThreadPool& threads, const CosinePass<float>& pass) {
  RunPass(threads, pass);
}

template <>
void RunInLanes<kIsa>(ThreadPool& threads, const CosinePass<double>& pass) {
  RunPass(threads, pass);
}

}  // namespace jaxkernels::fft
