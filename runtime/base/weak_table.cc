#include "runtime/base/weak_table.h"

#include <utility>

namespace kiln {

struct WeakTable::Entry {
  Entry(WeakTable& table, std::string_view key, std::shared_ptr<void> object)
      : table(table), key(key), object(std::move(object)) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { table.erase(key); }

  WeakTable& table;
  const std::string key;
  const std::shared_ptr<void> object;
};

std::size_t WeakTable::entry_bytes(std::string_view key) {
  constexpr std::size_t kNodeAndCounts = 128;
  return sizeof(Entry) + kNodeAndCounts + key.size();
}

std::shared_ptr<void> WeakTable::find_any(std::string_view key) const {
  const MutexLock lock(mutex_);
  const auto found = objects_.find(key);
  return found != objects_.end() ? found->second.lock() : nullptr;
}

std::shared_ptr<void> WeakTable::add_any(std::string_view key, std::shared_ptr<void> object) {
  const auto entry = std::make_shared<Entry>(*this, key, std::move(object));
  std::shared_ptr<void> owned(entry, entry->object.get());
  const MutexLock lock(mutex_);
  if (const auto found = objects_.find(key); found != objects_.end()) {
    if (std::shared_ptr<void> earlier = found->second.lock()) return earlier;
    objects_.erase(found);  // Its last owner is about to.
  }
  objects_.emplace(entry->key, owned);
  return owned;
}

void WeakTable::erase(const std::string& key) noexcept {
  const MutexLock lock(mutex_);
  const auto found = objects_.find(key);
  if (found != objects_.end() && found->first.data() == key.data()) objects_.erase(found);
}

}  // namespace kiln
