// Any target as a step: its operands are unpacked from lanes, and its results packed again.
#include "host/fused/interruption.h"
#include "host/fused/routine.h"
#include "host/fused/transfer.h"

namespace jaxkernels::fused {
namespace {

class CallingThread final : public ThreadPool {
 public:
  int NumThreads() override { return 1; }
  void Schedule(void (*task)(void*), void* argument) override { task(argument); }
};

class Adapter : public Step {
 public:
  Adapter(const Routine& routine, const Layout& layout)
      : target_(routine.target), operands_(routine.num_operands()), lanes_(routine.lanes) {
    run = [](const Step& step, const Frame& frame) noexcept {
      try {
        static_cast<const Adapter&>(step).Run(frame);
      } catch (...) {
        frame.interruption->Fail(std::current_exception());
      }
    };
    try {
      call_ = routine.Bind({lanes_});
    } catch (const InvalidArgument&) {
      // The lanes would put a shared axis between two that are not.
      call_ = routine.call;
      calls_ = lanes_;
    }
    for (const Argument& argument : routine.arguments) {
      const size_t index = copies_.size();
      const int64_t member_bytes = argument.entries * argument.entry_bytes;
      const Direction direction = index < operands_ ? Direction::kWrite : Direction::kRead;
      copies_.push_back({argument.place, workspace_bytes, member_bytes,
                         DenseTransfer(layout, direction, argument.place, index, argument.entries,
                                       argument.entry_bytes)});
      if (lanes_ > 1) workspace_bytes += (member_bytes * lanes_ + kLineBytes - 1) & -kLineBytes;
    }
  }

 private:
  struct Copy {
    Place place;
    int64_t offset, member_bytes;
    Transfer transfer;
  };

  void Run(const Frame& frame) const {
    if (call_.batch == 0) return;
    void* buffers[2 * Call::kMaxBuffers];
    for (size_t i = 0; i < copies_.size(); ++i) {
      // One lane is already in the target's layout.
      buffers[i] = lanes_ == 1 ? copies_[i].place.In(frame) : frame.workspace + copies_[i].offset;
    }
    Frame whole_group = frame;
    whole_group.buffers = buffers;
    whole_group.first = 0;
    whole_group.members = lanes_;
    Move(0, operands_, whole_group);
    CallTarget(buffers);
    Move(operands_, copies_.size(), whole_group);
  }

  void Move(size_t begin, size_t end, const Frame& frame) const {
    if (lanes_ == 1) return;
    for (size_t i = begin; i < end; ++i) copies_[i].transfer.run(copies_[i].transfer, frame);
  }

  void CallTarget(void* const* buffers) const {
    CallingThread thread;
    Call call = call_;
    call.threads = &thread;
    for (int lane = 0; lane < calls_; ++lane) {
      for (size_t i = 0; i < copies_.size(); ++i) {
        Buffer& buffer = i < operands_ ? call.operands[i] : call.results[i - operands_];
        buffer.data = static_cast<std::byte*>(buffers[i]) + lane * copies_[i].member_bytes;
      }
      target_->run(call);
    }
  }

  const DeclaredTarget* target_;
  size_t operands_;
  int lanes_, calls_ = 1;
  Call call_;
  std::vector<Copy> copies_;
};

}  // namespace

std::shared_ptr<const Step> AdaptedRoutine(const Routine& routine, const Layout& layout) {
  return std::make_shared<Adapter>(routine, layout);
}

}  // namespace jaxkernels::fused
