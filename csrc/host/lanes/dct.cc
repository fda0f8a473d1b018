// One line of a cosine or sine transform in each lane.
#include "algorithms/steps/fft/cosines.h"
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
        line_(pass.length),
        work_(FftWorkspace(*pass.plan)),
        transforms_(*pass.plan, pass.length, pass.scale, work_.data()) {}

  void Transform(Group<V> group) const {
    Move(group, pass_.from);
    if (pass_.type == 1) {
      First();
    } else {
      Others();
    }
    Move(group, pass_.to);
  }

 private:
  static constexpr int kWidth = kWidthOf<V>;

  // Reads the lines if S is const, and otherwise writes them.
  template <class S>
  JK_OUTLINE void Move(Group<V> group, S* buffer) const {
    const int64_t n = pass_.length, width = pass_.stride;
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

  JK_INLINE void First() const {
    V* const x = line_.data();
    if (pass_.sine) return transforms_.FirstSine(x);
    for (V* end : {x, x + pass_.length - 1}) *end *= pass_.input_ends;
    transforms_.FirstCosine(x);
    for (V* end : {x, x + pass_.length - 1}) *end *= pass_.output_ends;
  }

  // Sines are cosines with one side reversed, and alternating signs on the other.
  JK_INLINE void Others() const {
    V* const x = line_.data();
    if (pass_.sine) pass_.type == 2 ? Alternate() : Reverse();
    if (pass_.type == 2) {
      transforms_.Second(x);
      x[0] *= pass_.output_ends;
    } else if (pass_.type == 3) {
      x[0] *= pass_.input_ends;
      transforms_.Third(x);
    } else {
      transforms_.Fourth(x);
    }
    if (pass_.sine) pass_.type == 2 ? Reverse() : Alternate();
  }

  void Alternate() const {
    V* const x = line_.data();
    for (int64_t j = 1, n = pass_.length; j < n; j += 2) x[j] = -x[j];
  }

  void Reverse() const {
    V* const x = line_.data();
    for (int64_t i = 0, j = pass_.length - 1; i < j; ++i, --j) Exchange(x[i], x[j]);
  }

  const CosinePass<Scalar>& pass_;
  const Scratch<V> line_;
  const Scratch<Complex<V>> work_;
  const CosineTransforms<V> transforms_;
};

template <class Scalar>
void RunPass(ThreadPool& threads, const CosinePass<Scalar>& pass) {
  using V = Lanes<Scalar>;
  const double cycles_a_group = 40 + 8.0 * pass.length + pass.plan->cost;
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
