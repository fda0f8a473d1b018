// Applies a product of reflectors. A team takes them and one panel of the vectors they act on: the
// columns of b, or from the right its rows, which the conjugate reflectors act on.
#include "cuda/tuned/householder.h"
#include "cuda/tuned/tuned.h"
#include "registry/dispatch.h"

namespace jaxkernels::tuned {
namespace {

template <class S>
struct OrmqrProblem {
  Buffer qr, tau;
  const S* b;
  S* x;
  int64_t items, panels;  // An item is one panel of one member.
  int n, vectors, width;
  bool left, adjoint;
  Dense reflector_shape, panel_shape;  // The panel's is as in b.
};

template <class S>
struct Origins {
  const S *qr, *tau;
  int64_t panel;  // Its offset in b and x.
  int width;
};

template <class S>
struct OrmqrMemory {
  Region<Origins<S>> origins;
  MatrixSlots<S> slots;
};

template <class S, bool kShared>
__global__ void __launch_bounds__(SlotBounds<S>::kThreads, SlotBounds<S>::kBlocks)
    OrmqrByTeam(OrmqrProblem<S> problem, SlotTeam team, OrmqrMemory<S> memory) {
  const int m = problem.reflector_shape.rows.value, count = problem.reflector_shape.columns.value;
  const bool left = problem.left;
  const auto slot = [&](int index) { return memory.slots.template Of<kShared>(team, index); };
  const Matrix<S> a = slot(team.Index());
  Origins<S>& mine = *memory.origins.Of(team);

  team.ForEachRound(problem.items, [&](const Round& round) {
    const int items = round.count;
    if (team.Rank() == 0) {
      const int64_t item = round.item;
      const int64_t member = problem.panels == 1 ? item : item / problem.panels;
      const int64_t start = (item - member * problem.panels) * problem.width;
      mine = {problem.qr.template As<S>() + problem.qr.Entry(member) * m * problem.n,
              problem.tau.template As<S>() + problem.tau.Entry(member) * count,
              member * m * problem.vectors + (left ? start : start * m),
              static_cast<int>(Min<int64_t>(problem.width, problem.vectors - start))};
    }
    __syncthreads();
    const auto for_panel = [&](auto&& body) {
      problem.panel_shape.ForEach(items, [&](int index, int i, int j, int) {
        const Origins<S>& origins = *memory.origins.Of(team, index);
        if ((left ? j : i) >= origins.width) return;
        body(slot(index).From(0, count).TransposedIf(!left)(i, j),
             origins.panel + int64_t{i} * (left ? problem.vectors : m) + j);
      });
    };
    for_panel([&](S& entry, int64_t offset) { Fetch<kShared>(entry, problem.b[offset]); });
    problem.reflector_shape.ForEach(items, [&](int index, int i, int j, int) {
      if (i < j) return;
      const S* const qr = memory.origins.Of(team, index)->qr;
      const S entry = i == j ? FromParts<S>(1) : qr[int64_t{i} * problem.n + j];
      slot(index)(i, j) = left ? entry : Conj(entry);
    });
    FinishFetching();
    __syncthreads();

    const Portion portion = PortionOf(team, problem.width);
    for (int step = 0; step < count; ++step) {
      const int k = left == problem.adjoint ? step : count - 1 - step;
      const S tau = mine.tau[k];
      TeamReflect(portion, a.From(k, k), problem.adjoint ? Conj(tau) : tau, a.From(k, count), m - k,
                  problem.width);
      __syncwarp();  // A vector stays within one warp.
    }
    __syncthreads();
    for_panel([&](S& entry, int64_t offset) { problem.x[offset] = entry; });
  });
}

template <class S>
bool LaunchOrmqr(const Call& call) {
  const bool left = call.Flag("left");
  const int m = call.Size('m'), count = call.Size('k'), vectors = call.Size(left ? 'c' : 'r');
  const int width =
      std::min(vectors, std::clamp(tuning::kOrmqrPanelEntries / m, 1, tuning::kOrmqrPanelVectors));
  if (!FitsASlot(m, int64_t{count} + width)) return false;
  const int64_t panels = CeilDiv(vectors, width);
  SlotPlan plan(call, call.batch * panels);
  const int threads = plan.ThreadsFor(m * (count + width), tuning::kOrmqrEntriesAThread);
  const OrmqrProblem<S> problem{call.operands[0],
                                call.operands[1],
                                call.operands[2].As<S>(),
                                call.results[0].As<S>(),
                                call.batch * panels,
                                panels,
                                call.Size('n'),
                                vectors,
                                width,
                                left,
                                call.Flag("adjoint"),
                                {m, count},
                                left ? Dense{m, width} : Dense{width, m}};
  const OrmqrMemory<S> memory{plan.Reserve<Origins<S>>(1),
                              plan.Finish<S>(threads, m, count + width)};
  return plan.TryLaunch(memory.slots.workspace ? OrmqrByTeam<S, false> : OrmqrByTeam<S, true>,
                        problem, memory);
}

}  // namespace

bool MultiplyByQ(const Call& call) {
  return WithElement(call.dtype, [&]<class S>() { return LaunchOrmqr<S>(call); });
}

}  // namespace jaxkernels::tuned
