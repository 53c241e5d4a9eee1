// Interning what is known of each output before a run: its dtype, shape and perhaps value.
#pragma once

#include <cstddef>
#include <deque>

#include "runtime/base/hash_table.h"
#include "runtime/op/tensor_info.h"

namespace kiln {

// The TensorInfos of one store's nodes. Most nodes share theirs, which keeps a node small.
class InfoTable {
 public:
  // The table's copy of `info`, which is made if it is new. Adds to `bytes` what the table grew by.
  const TensorInfo* intern(const TensorInfo& info, std::size_t& bytes);
  std::size_t size() const { return infos_.size(); }
  // Drops the newest entries until `size` are left.
  void truncate(std::size_t size) noexcept;

 private:
  struct Hash {
    std::size_t operator()(const TensorInfo* info) const;
  };
  struct Equal {
    bool operator()(const TensorInfo* a, const TensorInfo* b) const;
  };

  std::deque<TensorInfo> infos_;
  HashSet<const TensorInfo*, Hash, Equal> index_;
};

}  // namespace kiln
