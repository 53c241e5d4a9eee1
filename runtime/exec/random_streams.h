#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/graph_store.h"
#include "runtime/session/session_access.h"

namespace kiln {

// One session's random streams, one for each node. Safe from any thread.
class RandomStreams {
 public:
  // Makes the stream if it is new; two zero seeds then mean fresh ones, as in TensorFlow.
  std::shared_ptr<RandomStream> of(const Node* node, std::int64_t seed, std::int64_t seed2);
  // Those of the graph's own nodes.
  std::vector<SavedStream> save() const;
  void forget(const GraphStore& scratch) noexcept;
  void clear() noexcept;

 private:
  // It points at no node: a run in progress may add one for a scratch that has just ended.
  struct Entry {
    std::shared_ptr<RandomStream> stream;
    std::string name;
    std::uint32_t id = 0;
    bool in_scratch = false;
  };

  mutable TableMutex mutex_;
  HashMap<std::uint64_t, Entry> streams_;  // By the node's serial number.
};

}  // namespace kiln
