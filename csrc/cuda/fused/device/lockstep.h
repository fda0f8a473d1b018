// Votes over the whole batch, among workers that are all on the GPU at once.
//
// One yes carries a vote, so a group waits only if it says no and knows of no yes. A *position* is
// twice the number of votes taken, plus the parity of those that failed. A vote fails only while
// every group waits at it, so the furthest position that any group has reached tells each of the
// others all the outcomes that it lacks.
#pragma once

#include "cuda/fused/device/group.h"

namespace jaxkernels::fused {

template <u32 kGroups>
class Ballots {
 public:
  // The words of memory, which start as zero: the furthest position, alone in its cache line, and
  // for each worker the position after the vote at which it last waited.
  static constexpr u64 kFirstWaiter = 16, kWords = kFirstWaiter + kGroups;

  __forceinline__ explicit Ballots(u64* memory) : memory_(memory) {}

  __forceinline__ bool outcome() const { return outcome_; }
  __forceinline__ bool stopped() const { return furthest_ == kStopped; }

  // Takes a vote, waiting if need be.
  __forceinline__ void Vote(bool yes) {
    if (Cast(yes)) return;
    Await(position_);
    Pass();
  }

  // A group must do this when it has finished.
  __forceinline__ void Report() {
    if (Furthest() < position_) Announce(position_);
  }

  // Makes `stopped` true for every worker, before it next waits.
  __forceinline__ void Stop() { Announce(kStopped); }

 protected:
  // False if the outcome is not yet known.
  __forceinline__ bool Cast(bool yes) {
    if (!yes) return Pass() || (Report(), Pass());
    outcome_ = true;
    position_ += 2;
    // Announcements queue at one address, so the workers take turns, 32 or so at each vote.
    const u32 vote = position_ / 2;
    if ((vote + Worker()) % kAnnouncingPeriod == 0) Announce(position_);
    if (vote % kListeningPeriod == 0) Furthest();
    return true;
  }

  // Goes past a vote at which the group said no, if its outcome is known.
  __forceinline__ bool Pass() {
    if (furthest_ / 2 <= position_ / 2) return false;
    outcome_ = (furthest_ ^ position_) % 2 == 0;
    position_ = (position_ + 2) ^ !outcome_;
    return true;
  }

  // For a worker whose groups have all said no at `position`.
  __forceinline__ void Await(u64 position) {
    volatile u64* const waiters = memory_ + kFirstWaiter;
    if (Lane() == 0) waiters[Worker()] = position + 2;
    const u32 workers = Workers() < kGroups ? Workers() : kGroups;
    // A few workers each count for themselves. Among many, the first counts for all.
    const bool counts = Worker() == 0 || workers <= 2 * kLanes;
    while (true) {
      bool missing = !counts;
#pragma unroll 8
      for (u32 i = counts ? Lane() : workers; i < workers; i += kLanes)
        missing |= waiters[i] != position + 2;
      if (!AnyLane(missing)) return Announce((position + 2) ^ 1);
      if (Furthest() / 2 > position / 2) return;
      __nanosleep(32);
    }
  }

  u64* const memory_;
  u64 position_ = 0;

 private:
  static constexpr u64 kStopped = ~u64{0};
  static constexpr u32 kAnnouncingPeriod = kGroups < 64 ? 1 : kGroups < 1024 ? kGroups / 32 : 32;
  static constexpr u32 kListeningPeriod = 256;

  __forceinline__ void Announce(u64 position) {
    if (Lane() == 0) atomicMax(memory_, position);
    if (position > furthest_) furthest_ = position;
  }

  __forceinline__ u64 Furthest() {
    const u64 own = *static_cast<volatile u64*>(memory_);
    const u64 high = __shfl_sync(kAllLanes, static_cast<u32>(own >> 32), 0);
    const u64 word = high << 32 | __shfl_sync(kAllLanes, static_cast<u32>(own), 0);
    if (word > furthest_) furthest_ = word;
    return furthest_;
  }

  u64 furthest_ = 0;  // As far as this worker knows. Unless it is kStopped, it has been announced.
  bool outcome_ = false;
};

// For more groups than workers. A worker takes its groups in turn, each as far as it can go. The
// kernel saves a group's scalars when it is suspended, and resumes it at the same `site`.
template <u32 kGroups>
class Turns : public Ballots<kGroups> {
  using Base = Ballots<kGroups>;

 public:
  // After the ballots, `memory` has a word for each lane of each group, which may start as
  // anything.
  __forceinline__ explicit Turns(u64* memory) : Base(memory) {}

  __forceinline__ u32 group() const { return group_; }
  __forceinline__ u32 site() const { return site_; }  // 0 at the group's start.

  // False if the group must be suspended.
  __forceinline__ bool Vote(bool yes) {
    if (this->Cast(yes)) return true;
    if (Worker() + Workers() < kGroups) return false;
    this->Await(this->position_);
    return this->Pass();
  }

  __forceinline__ void Suspend(u32 site) {
    Header() = this->position_ << kSiteBits | site;
    NoteWaiting(this->position_);
  }

  __forceinline__ void Finish() {
    this->Report();
    Header() = kFinished;
    latest_ = kFinished;
  }

  // Finds the next group that can run. False if none ever will.
  __forceinline__ bool Next() {
    while (!this->stopped()) {
      group_ += Workers();
      if (group_ >= kGroups) {
        if (earliest_ == kFinished) break;
        if (earliest_ == latest_) this->Await(earliest_);
        begun_ = true, group_ = Worker(), earliest_ = kFinished, latest_ = 0;
      }
      const u64 header = begun_ ? Header() : 0;
      if (header == kFinished) {
        latest_ = kFinished;
        continue;
      }
      this->position_ = header >> kSiteBits, site_ = header % (1 << kSiteBits);
      if (!begun_ || this->Pass()) return !this->stopped();
      NoteWaiting(this->position_);
    }
    return false;
  }

 private:
  static constexpr u64 kFinished = ~u64{0};
  static constexpr int kSiteBits = 16;

  __forceinline__ u64& Header() const {
    return this->memory_[Base::kWords + u64{group_} * kLanes + Lane()];
  }

  __forceinline__ void NoteWaiting(u64 position) {
    if (position < earliest_) earliest_ = position;
    if (position > latest_) latest_ = position;
  }

  u32 group_ = Worker() - Workers(), site_ = 0;
  bool begun_ = false;
  u64 earliest_ = kFinished, latest_ = 0;  // Among the groups that this round has passed.
};

}  // namespace jaxkernels::fused
