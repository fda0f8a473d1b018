#include "host/fused/direct.h"

#include "host/fused/routine.h"
#include "host/fused/tuning.h"
#include "registry/specs/qr.h"
#include "registry/specs/spectral.h"

namespace jaxkernels::fused {
namespace {

constexpr size_t kMostArguments = 5;

// Leaves `problem.solve` null if the call has no direct form.
template <Isa kIsa>
void Choose(std::string_view target, const Call& call, DirectProblem& problem) {
  const int n = call.Size('n');
  const bool square = call.Size('m') < 0 || call.Size('m') == n;
  if (!square || n == 0 || call.Size('r') == 0 || call.Size('c') == 0 || call.Size('k') == 0)
    return;
  const auto lu = [&](LuGoal goal) {
    problem.lu = DecodeLu(call, goal);
    ChooseLu<kIsa>(problem);
  };
  const auto substitution = [&](SubstitutionProblem (*decode)(const Call&)) {
    problem.substitution = decode(call);
    ChooseSubstitution<kIsa>(problem);
  };
  const auto decomposition = [&](DecompositionGoal goal, auto... flags) {
    problem.decomposition = {goal, call.dtype, n, call.Size('p') > 0, flags...};
    ChooseDecomposition<kIsa>(problem);
  };
  if (target == kGetrf.name) return lu(LuGoal::kFactors);
  if (target == kGesv.name) return lu(LuGoal::kSolve);
  if (target == kInv.name) return lu(LuGoal::kInverse);
  if (target == kDet.name) return lu(LuGoal::kDet);
  if (target == kSlogdet.name) return lu(LuGoal::kSlogdet);
  if (target == kTrsm.name) return substitution(DecodeTrsm);
  if (target == kPotrs.name) return substitution(DecodePotrs);
  if (target == kGetrs.name) return substitution(DecodeGetrs);
  if (target == kGeqrf.name) return decomposition(DecompositionGoal::kReflectors);
  if (target == kGesdd.name) return decomposition(DecompositionGoal::kSvd);
  if (target == kSyevd.name) {
    decomposition(DecompositionGoal::kEigh, call.Flag("lower"), call.Flag("symmetrize"));
  } else if (target == kPotrf.name) {
    problem.cholesky = DecodeCholesky(call);
    ChooseCholesky<kIsa>(problem);
  } else if (target == kPivotsToPermutation.name) {
    problem.permutation = {call.Size('k'), n};
    ChoosePermutation<kIsa>(problem);
  }
}

template <Isa kIsa>
void ChooseAnyShape(std::string_view target, const Call& call, DirectProblem& problem) {
  using enum ReflectorProblem::Goal;
  const int m = call.Size('m'), n = call.Size('n'), k = call.Size('k');
  if (m <= 0 || k <= 0) return;
  if (target == kGeqrf.name || target == kOrgqr.name) {
    problem.reflectors = {target == kGeqrf.name ? kFactor : kFormQ, call.dtype, m, n, k};
  } else if (target == kOrmqr.name && call.Size('r') > 0 && call.Size('c') > 0) {
    problem.reflectors = {
        kMultiply,         call.dtype,          m, n, k, call.Size('r'), call.Size('c'),
        call.Flag("left"), call.Flag("adjoint")};
  } else {
    return;
  }
  ChooseReflectors<kIsa>(problem);
}

// The entries that an argument has for each matrix of a member's stack.
int64_t CoreEntries(const Routine& routine, const Argument& argument) {
  const Argument& first_result = routine.arguments[routine.num_operands()];
  const size_t stack_rank = routine.target->signature.BatchRank(first_result.shape.size());
  int64_t entries = argument.entries;
  for (size_t axis = 0; axis < stack_rank; ++axis) entries /= argument.shape[axis];
  return entries;
}

class Direct : public Step {
 public:
  Direct(const Routine& routine, const DirectProblem& problem, int native_width)
      : problem_(problem), matrices_(routine.call.batch), count_(routine.arguments.size()) {
    for (size_t i = 0; i < count_; ++i) {
      const Argument& argument = routine.arguments[i];
      const size_t operands = routine.num_operands();
      places_[i] = argument.place;
      strides_[i] = {i < operands ? routine.call.operands[i] : routine.call.results[i - operands],
                     CoreEntries(routine, argument) * argument.entry_bytes * routine.lanes,
                     argument.entry_bytes * native_width};
    }
    workspace_bytes = problem.workspace_vectors * native_width * routine.arguments[0].entry_bytes;
    run = matrices_ == 1 && problem.blocks == 1 ? RunOnce : RunEach;
  }

 private:
  struct Strides {
    Buffer stack;
    int64_t matrix_bytes, block_bytes;
  };

  static void RunOnce(const Step& step, const Frame& frame) noexcept {
    const auto& self = static_cast<const Direct&>(step);
    void* arguments[kMostArguments];
    for (size_t i = 0; i < kMostArguments; ++i) arguments[i] = self.places_[i].In(frame);
    self.problem_.solve(self.problem_, arguments, frame.workspace);
  }

  static void RunEach(const Step& step, const Frame& frame) noexcept {
    const auto& self = static_cast<const Direct&>(step);
    for (int64_t matrix = 0; matrix < self.matrices_; ++matrix) {
      for (ptrdiff_t block = 0; block < self.problem_.blocks; ++block) {
        void* arguments[kMostArguments];
        for (size_t i = 0; i < self.count_; ++i) {
          const auto& [stack, matrix_bytes, block_bytes] = self.strides_[i];
          const int64_t entry = matrix == 0 ? 0 : stack.Entry(matrix);
          arguments[i] = self.places_[i].In(frame) + entry * matrix_bytes + block * block_bytes;
        }
        self.problem_.solve(self.problem_, arguments, frame.workspace);
      }
    }
  }

  Place places_[kMostArguments] = {};
  DirectProblem problem_;
  int64_t matrices_;  // In one member.
  size_t count_;
  Strides strides_[kMostArguments];
};

}  // namespace

std::shared_ptr<const Step> DirectRoutine(const Routine& routine, const Layout& layout) {
  const Call& call = routine.call;
  const int64_t entry_bytes = routine.arguments[0].entry_bytes;
  const Isa isa = layout.IsaForRows(routine.lanes * entry_bytes);
  if (IsComplex(call.dtype) || call.batch == 0 ||
      call.Size('n') > (isa == Isa::kScalar ? kLargestDirectScalar : kLargestDirect)) {
    return nullptr;
  }
  const int native_width = NativeWidth(isa, entry_bytes);
  DirectProblem problem{};
  problem.blocks = routine.lanes / native_width;
  WithIsa(isa, [&]<Isa kIsa>() {
    Choose<kIsa>(routine.target->spec.name, call, problem);
    if (!problem.solve) ChooseAnyShape<kIsa>(routine.target->spec.name, call, problem);
  });
  return problem.solve ? std::make_shared<Direct>(routine, problem, native_width) : nullptr;
}

}  // namespace jaxkernels::fused
