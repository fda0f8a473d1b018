// Keeps the plans that were used last, within a bound on their number and their bytes.
#include <list>
#include <mutex>

#include "host/fft.h"

namespace jaxkernels::fft {
namespace {

template <class Scalar>
size_t BytesOf(const Plan<Scalar>& plan) {
  const Convolution<Scalar>& convolution = plan.convolution;
  size_t factors =
      plan.folds.size() + plan.turns.size() + convolution.chirp.size() + convolution.filter.size();
  for (const auto* stages : {&plan.stages, &convolution.stages}) {
    for (const Stage<Scalar>& stage : *stages)
      factors += stage.twiddles.size() + stage.roots.size();
  }
  const size_t indices = plan.positions.size() + convolution.powers.size();
  return factors * sizeof(Factor<Scalar>) + indices * sizeof(int64_t);
}

template <class Scalar>
class Cache {
 public:
  using Shared = std::shared_ptr<const Plan<Scalar>>;

  Shared Find(int64_t points, Signal signal) {
    std::unique_lock lock(mutex_);
    if (Shared plan = Touch(points, signal)) return plan;
    lock.unlock();  // A long plan must not hold up the other threads' transforms.
    Shared made = std::make_shared<const Plan<Scalar>>(MakePlan<Scalar>(points, signal));
    const size_t bytes = BytesOf(*made);
    if (bytes > kMostCachedBytes) return made;

    lock.lock();
    if (Shared plan = Touch(points, signal)) return plan;
    entries_.push_front({points, signal, bytes, made});
    bytes_ += bytes;
    while (entries_.size() > kMostCachedPlans || bytes_ > kMostCachedBytes) {
      bytes_ -= entries_.back().bytes;
      entries_.pop_back();
    }
    return made;
  }

 private:
  struct Entry {
    int64_t points;
    Signal signal;
    size_t bytes;
    Shared plan;
  };

  // Moves a plan to the front and returns it, or returns null.
  Shared Touch(int64_t points, Signal signal) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->points != points || entry->signal != signal) continue;
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->plan;
    }
    return nullptr;
  }

  std::mutex mutex_;
  std::list<Entry> entries_;
  size_t bytes_ = 0;
};

}  // namespace

template <class Scalar>
std::shared_ptr<const Plan<Scalar>> FindPlan(int64_t points, Signal signal) {
  // Never destroyed: XLA's threads may outlive static destructors.
  static auto* const cache = new Cache<Scalar>;
  return cache->Find(points, signal);
}

template std::shared_ptr<const Plan<float>> FindPlan(int64_t, Signal);
template std::shared_ptr<const Plan<double>> FindPlan(int64_t, Signal);

}  // namespace jaxkernels::fft
