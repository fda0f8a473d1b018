// Runs groups that vote. One yes decides a vote, so a group waits only where it says no and no
// other has yet said yes. A vote that fails needs every group, so a group that lags finds that all
// the votes which it has still to reach were carried: two numbers hold every outcome.
//
// The groups are cut into a share for each thread. The caller serves the shares whose helpers have
// not started, and waits only for a thread that is inside a share, so it cannot deadlock.
#include <algorithm>
#include <atomic>
#include <limits>
#include <new>
#include <thread>

#include "host/float_mode.h"
#include "host/fused/run.h"
#include "host/fused/tuning.h"
#include "host/parallel.h"
#include "host/placement.h"

namespace jaxkernels::fused {
namespace {

// Votes are numbered from 0. In place of the one at which a group or a whole share waits:
constexpr int64_t kRunnable = -1;
constexpr int64_t kFinished = std::numeric_limits<int64_t>::max();

// The start of a group's state.
struct GroupHeader {
  int64_t resume_point = 0;  // The kernel's.
  int64_t vote = -1;         // The last that it reached, or kFinished.
};

struct alignas(kLineBytes) Share {
  int64_t begin, end;  // Groups.
  bool begun = false;
  std::atomic<bool> locked = false, helped = false;
  std::atomic<int64_t> waits_at = kRunnable;

  bool TryLock() { return !locked.load() && !locked.exchange(true, std::memory_order_acquire); }
  void Unlock() { locked.store(false, std::memory_order_release); }
};

// Spins at first, then lets other threads have the core.
void Idle(int64_t times) {
  if (times > kSpinsBeforeYielding) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class Lockstep {
 public:
  Lockstep(const Program& program, void* const* buffers, int threads)
      : program_(program), recipe_(program, buffers, interruption_), shares_(threads) {
    const auto address = reinterpret_cast<uintptr_t>(buffers[*program.layout.states]);
    states_ = reinterpret_cast<std::byte*>((address + kLineBytes - 1) & -kLineBytes);
    for (int i = 0; i < threads; ++i) {
      shares_[i].begin = program.layout.groups * i / threads;
      shares_[i].end = program.layout.groups * (i + 1) / threads;
    }
  }

  const FrameRecipe& recipe() const { return recipe_; }

  bool Lead(Frame& frame) {
    const FloatMode mode(/*flush=*/true);
    for (int64_t idle = 0; !IsOver();) {
      // A helper that leaves its share lying for long has probably lost its core.
      const bool impatient = idle > kSpinsBeforeYielding;
      bool worked = false;
      for (Share& share : shares_) worked |= (impatient || !share.helped) && Serve(share, frame);
      idle = worked ? 0 : idle + 1;
      if (!worked) Idle(idle);
    }
    // The locks are kept, so that no helper touches the program or the buffers again.
    for (Share& share : shares_) {
      for (int64_t idle = 0; !share.TryLock();) Idle(++idle);
    }
    return interruption_.Conclude();
  }

  void Help() {
    if (IsOver()) return;
    LeaveCore(callers_core_);
    const FloatMode mode(/*flush=*/true);
    ThreadFrame frame(recipe_);
    Share& share = shares_[shares_.size() - ++helpers_];
    share.helped = true;
    for (int64_t idle = 0; share.waits_at != kFinished && !interruption_.requested();) {
      idle = Serve(share, frame) ? 0 : idle + 1;
      if (idle > 0) Idle(idle);
    }
  }

 private:
  bool IsOver() const {
    const auto finished = [](const Share& share) { return share.waits_at == kFinished; };
    return interruption_.requested() || std::ranges::all_of(shares_, finished);
  }

  // Takes each group of the share as far as it can go. False if there was nothing to do.
  bool Serve(Share& share, Frame& frame) {
    if (share.waits_at >= decided_ || !share.TryLock()) return false;
    int64_t earliest = kFinished;
    for (int64_t group = share.begin; group < share.end; ++group) {
      earliest = std::min(earliest, Advance(group, share.begun, frame));
    }
    share.begun = true;
    share.waits_at = earliest;
    RejectIfUnanimous();
    share.Unlock();
    return true;
  }

  // Returns the vote at which the group now waits, having said no.
  int64_t Advance(int64_t group, bool begun, Frame& frame) {
    if (interruption_.requested()) return kRunnable;
    frame.state = states_ + group * program_.layout.state_bytes;
    frame.chunk = group;
    program_.Aim(frame, group);
    if (!begun) {
      new (frame.state) GroupHeader;
      program_.ClearSums(frame);
    }
    int64_t& vote = reinterpret_cast<GroupHeader*>(frame.state)->vote;
    for (int turn = 0; vote < decided_; ++turn) {
      if (turn == kMostVotesInTurn || interruption_.requested()) return kRunnable;
      frame.outcome = vote != last_rejected_;
      const Exit exit = program_.kernel(&frame);
      if (exit == Exit::kVotesNo || exit == Exit::kVotesYes) {
        ++vote;
        if (exit == Exit::kVotesYes) Decide(vote);
      } else if (exit == Exit::kFinished) {
        vote = kFinished;
      } else {
        Interrupt(program_, exit, interruption_);
      }
    }
    return vote;
  }

  void Decide(int64_t vote) {
    if (decided_ == vote) decided_.compare_exchange_strong(vote, vote + 1);
  }

  // The caller holds a share, so no later vote can be rejected meanwhile.
  void RejectIfUnanimous() {
    const int64_t vote = decided_;
    int64_t earliest = kFinished;
    for (const Share& share : shares_) earliest = std::min<int64_t>(earliest, share.waits_at);
    if (earliest != vote || decided_ != vote) return;
    last_rejected_ = vote;
    Decide(vote);
  }

  const Program& program_;
  Interruption interruption_;
  const FrameRecipe recipe_;
  std::byte* states_;
  std::vector<Share> shares_;
  const int callers_core_ = CurrentCore();
  std::atomic<int> helpers_ = 0;
  alignas(kLineBytes) std::atomic<int64_t> decided_ = 0;  // How many votes are.
  std::atomic<int64_t> last_rejected_ = -1;
};

void Recruit(const std::shared_ptr<Lockstep>& lockstep, int helpers, ThreadPool& pool) {
  const auto help = [](void* argument) {
    const std::unique_ptr<std::shared_ptr<Lockstep>> owner(
        static_cast<std::shared_ptr<Lockstep>*>(argument));
    try {
      (*owner)->Help();
    } catch (const std::bad_alloc&) {
      // It found no scratch, and so took no share.
    }
  };
  try {
    for (int i = 0; i < helpers; ++i) pool.Schedule(help, new std::shared_ptr<Lockstep>(lockstep));
  } catch (const std::bad_alloc&) {
    // Helpers are optional.
  }
  std::this_thread::yield();  // A helper queued on this core must run before it can leave.
}

}  // namespace

bool RunInLockstep(const Program& program, void* const* buffers, ThreadPool& pool) {
  const double groups = program.layout.groups;
  const double worthwhile =
      std::min(groups, groups * program.layout.nanoseconds / kRoundNanosecondsPerThread);
  const int threads = worthwhile < 2 ? 1 : std::min<double>(worthwhile, AvailableThreads(pool));
  const auto lockstep = std::make_shared<Lockstep>(program, buffers, threads);
  ThreadFrame frame(lockstep->recipe());
  if (threads > 1) Recruit(lockstep, threads - 1, pool);
  return lockstep->Lead(frame);
}

}  // namespace jaxkernels::fused
