// Interning what is known of each output before a run: its dtype, shape and perhaps value.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstddef>
#include <deque>

#include "runtime/op/tensor_info.h"

namespace kiln {

// The TensorInfos and constants of one store's nodes. Most nodes share their infos, which keeps a
// node small.
class InfoTable {
 public:
  // The table's copy of `info`, which is made if it is new. Adds to `bytes` what the table grew by.
  const TensorInfo* intern(const TensorInfo& info, std::size_t& bytes);
  std::size_t size() const { return infos_.size(); }
  // Drops the newest entries until `size` are left.
  void truncate(std::size_t size) noexcept;

  // The buffers of the constants that the store has counted, so that a shared one counts once.
  absl::flat_hash_set<const void*> constant_buffers;

 private:
  // With its hash at hand, the index grows without reading any info.
  struct Entry {
    const TensorInfo* info;
    std::size_t hash;

    explicit Entry(const TensorInfo& indexed);
    bool operator==(const Entry& other) const;
  };
  struct Hash {
    std::size_t operator()(const Entry& entry) const { return entry.hash; }
  };

  std::deque<TensorInfo> infos_;
  absl::flat_hash_set<Entry, Hash> index_;
};

}  // namespace kiln
