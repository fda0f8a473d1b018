// The caller works through the chunks itself, and pool threads join in if they get to run. It then
// waits only for chunks that a running thread has claimed, never for a queued task, so a pool whose
// threads are all callers cannot deadlock.
#include "host/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "host/float_mode.h"
#include "host/placement.h"
#include "host/tuning.h"

namespace jaxkernels {
namespace {

thread_local bool inside_shared_loop = false;

class SharedLoop {
 public:
  SharedLoop(int64_t count, int64_t least_chunk, int threads,
             void (*run)(const void*, int64_t, int64_t), const void* body)
      : count_(count), least_chunk_(least_chunk), threads_(threads), run_(run), body_(body) {}

  void Help() {
    if (next_.load() >= count_) return;
    LeaveCore(callers_core_);
    Work();
  }

  void Work() {
    const FloatMode mode(/*flush=*/true);
    inside_shared_loop = true;
    for (int64_t begin = next_.load(), end; begin < count_;) {
      // Chunks shrink as the work runs out, so that the threads finish together.
      end = std::min(count_, begin + std::max(least_chunk_, (count_ - begin) / (3 * threads_)));
      if (!next_.compare_exchange_weak(begin, end)) continue;
      RunChunk(begin, end);
      begin = next_.load();
    }
    inside_shared_loop = false;
  }

  void Finish() {
    const auto finished = [&] { return done_.load() == count_; };
    const auto patience = std::chrono::steady_clock::now() + kSpinBeforeSleeping;
    while (!finished() && std::chrono::steady_clock::now() < patience) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    all_done_.wait(lock, finished);
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void RunChunk(int64_t begin, int64_t end) {
    try {
      run_(body_, begin, end);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
    if ((done_ += end - begin) == count_) {
      const std::lock_guard lock(mutex_);
      all_done_.notify_one();
    }
  }

  const int64_t count_, least_chunk_;
  const int threads_, callers_core_ = CurrentCore();
  void (*const run_)(const void*, int64_t, int64_t);
  const void* const body_;  // Dangles after Finish, when no chunk is left to claim.
  std::atomic<int64_t> next_ = 0, done_ = 0;
  std::mutex mutex_;
  std::condition_variable all_done_;
  std::exception_ptr error_;
};

}  // namespace

int AvailableThreads(ThreadPool& pool) {
  return inside_shared_loop ? 1 : std::max(pool.NumThreads(), 1);
}

void ParallelFor(ThreadPool& pool, int64_t count, double nanoseconds_each,
                 void (*run)(const void*, int64_t, int64_t), const void* body) {
  const double worthwhile =
      std::min<double>(count, count * nanoseconds_each / kNanosecondsPerThread);
  const int threads = worthwhile < 2 ? 1 : std::min<double>(worthwhile, AvailableThreads(pool));
  if (threads == 1) {
    const FloatMode mode(/*flush=*/true);
    return run(body, 0, count);
  }

  const auto least_chunk = static_cast<int64_t>(kNanosecondsPerChunk / nanoseconds_each) + 1;
  const auto loop = std::make_shared<SharedLoop>(count, least_chunk, threads, run, body);
  const auto help = [](void* argument) {
    const std::unique_ptr<std::shared_ptr<SharedLoop>> owner(
        static_cast<std::shared_ptr<SharedLoop>*>(argument));
    (*owner)->Help();
  };
  try {
    for (int i = 1; i < threads; ++i) pool.Schedule(help, new std::shared_ptr<SharedLoop>(loop));
  } catch (const std::bad_alloc&) {
    // Helpers are optional, and those already scheduled use `body`: carry on.
  }
  std::this_thread::yield();  // A helper queued on this core must run before it can leave.
  loop->Work();
  loop->Finish();
}

}  // namespace jaxkernels
