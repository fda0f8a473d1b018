#include "host/fused/direct.h"

#include <algorithm>

#include "host/fused/routine.h"
#include "host/fused/tuning.h"

namespace jaxkernels::fused {
namespace {

constexpr size_t kMostArguments = 4;

// False if there is no direct form of the call's target.
template <Isa kIsa>
bool Choose(std::string_view target, const Call& call, DirectProblem& problem) {
  const auto lu = [&](LuGoal goal) {
    problem.lu = DecodeLu(call, goal);
    if (problem.lu.m != problem.lu.n) return false;
    ChooseLu<kIsa>(problem);
    return true;
  };
  const auto substitution = [&](SubstitutionProblem (*decode)(const Call&)) {
    problem.substitution = decode(call);
    ChooseSubstitution<kIsa>(problem);
    return true;
  };
  if (target == kGetrf.name) return lu(LuGoal::kFactors);
  if (target == kGesv.name) return lu(LuGoal::kSolve);
  if (target == kInv.name) return lu(LuGoal::kInverse);
  if (target == kDet.name) return lu(LuGoal::kDet);
  if (target == kSlogdet.name) return lu(LuGoal::kSlogdet);
  if (target == kTrsm.name) return substitution(DecodeTrsm);
  if (target == kPotrs.name) return substitution(DecodePotrs);
  if (target == kGetrs.name) return substitution(DecodeGetrs);
  if (target == kPotrf.name) {
    problem.cholesky = DecodeCholesky(call);
    ChooseCholesky<kIsa>(problem);
  } else if (target == kPivotsToPermutation.name) {
    problem.permutation = {call.Size('k'), call.Size('n')};
    ChoosePermutation<kIsa>(problem);
  }
  return problem.solve != nullptr;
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
  const auto is_empty = [](const Argument& argument) { return argument.entries == 0; };
  if (call.dtype != RealDType(call.dtype) || std::ranges::any_of(routine.arguments, is_empty) ||
      call.Size('n') > (isa == Isa::kScalar ? kLargestDirectScalar : kLargestDirect)) {
    return nullptr;
  }
  const int native_width = NativeWidth(isa, entry_bytes);
  DirectProblem problem{};
  problem.blocks = routine.lanes / native_width;
  bool chosen = false;
  WithIsa(isa,
          [&]<Isa kIsa>() { chosen = Choose<kIsa>(routine.target->spec.name, call, problem); });
  return chosen ? std::make_shared<Direct>(routine, problem, native_width) : nullptr;
}

}  // namespace jaxkernels::fused
