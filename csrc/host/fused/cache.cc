#include "host/fused/cache.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "registry/crc32.h"

namespace jaxkernels::fused {
namespace {

constexpr size_t kMostPrograms = 1024;
constexpr int64_t kMostBytes = int64_t{256} << 20;

// Comparing whole images would take longer than many calls do.
struct Key {
  int64_t fingerprint, checksum, bytes;
  auto operator<=>(const Key&) const = default;
};

class Cache {
 public:
  std::shared_ptr<const Program> Find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.last_use = ++clock_;
    return found->second.program;
  }

  void Add(const Key& key, const std::shared_ptr<const Program>& program) {
    const std::lock_guard lock(mutex_);
    if (entries_.try_emplace(key, Entry{program, ++clock_}).second) bytes_ += key.bytes;
    while (entries_.size() > kMostPrograms || (bytes_ > kMostBytes && entries_.size() > 1)) {
      const auto oldest = std::ranges::min_element(
          entries_, {}, [](const auto& entry) { return entry.second.last_use; });
      bytes_ -= oldest->first.bytes;
      entries_.erase(oldest);
    }
  }

 private:
  struct Entry {
    std::shared_ptr<const Program> program;
    uint64_t last_use;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  uint64_t clock_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

std::shared_ptr<const Program> Load(const Encoded& encoded) {
  static auto* cache = new Cache;  // Never destroyed: XLA's threads may outlive static destructors.
  Reader plan(encoded.plan);
  const Key key{plan.Word(), encoded.checksum,
                std::ssize(encoded.plan) + std::ssize(encoded.image)};
  if (auto program = cache->Find(key)) return program;
  Require(Crc32(encoded.image, Crc32(encoded.plan)) == encoded.checksum,
          "the plan or the image is truncated or altered: the checksum does not match");
  const auto program = std::make_shared<const Program>(plan, encoded.image);
  cache->Add(key, program);
  return program;
}

}  // namespace jaxkernels::fused
