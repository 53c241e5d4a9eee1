// Finding shared objects by key, without keeping them alive.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"

namespace kiln {

// An entry goes with its object's last owner. The table must outlive its objects, which are all of
// one type. Safe from any thread.
class WeakTable {
 public:
  // Null if there is none.
  template <class T>
  std::shared_ptr<T> find(std::string_view key) const {
    return std::static_pointer_cast<T>(find_any(key));
  }
  // Returns `object`; or the one that has the key, if another thread was first.
  template <class T>
  std::shared_ptr<T> add(std::string_view key, std::shared_ptr<T> object) {
    return std::static_pointer_cast<T>(add_any(key, std::move(object)));
  }

  // About what an entry with this key takes, beside its object.
  static std::size_t entry_bytes(std::string_view key);

 private:
  struct Entry;

  std::shared_ptr<void> find_any(std::string_view key) const ABSL_LOCKS_EXCLUDED(mutex_);
  std::shared_ptr<void> add_any(std::string_view key, std::shared_ptr<void> object)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void erase(const std::string& key) noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  // Each key is a view of its entry's.
  HashMap<std::string_view, std::weak_ptr<void>> objects_ ABSL_GUARDED_BY(mutex_);
  mutable CacheMutex mutex_{objects_};
};

}  // namespace kiln
