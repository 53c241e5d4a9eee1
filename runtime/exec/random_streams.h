// Where each random op is in its sequence of numbers. A stream outlives the plans that draw from
// it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/graph_store.h"

namespace kiln {

// A random stream as a checkpoint holds it.
struct SavedStream {
  std::string node;  // The random op's name.
  std::uint64_t seed = 0;
  std::uint64_t seed2 = 0;
  std::uint64_t position = 0;
};

// One session's random streams, one for each node. Safe from any thread.
class RandomStreams {
 public:
  // Makes the stream if it is new; two zero seeds then mean fresh ones, as in TensorFlow.
  std::shared_ptr<RandomStream> of(const Node* node, std::int64_t seed, std::int64_t seed2)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // The streams of the graph's own nodes, sorted by name. Those of scratches are left out.
  std::vector<SavedStream> save() const ABSL_LOCKS_EXCLUDED(mutex_);
  // For a run that may have to start again, and should then draw the same numbers.
  void note_positions() ABSL_LOCKS_EXCLUDED(mutex_);
  void rewind() ABSL_LOCKS_EXCLUDED(mutex_);
  // Drops the streams of the scratch's nodes.
  void forget(const GraphStore& scratch) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  void clear() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // An entry copies what it needs of its node, which it may outlive: a run in progress can add an
  // entry for a scratch that has just ended.
  struct Entry {
    std::shared_ptr<RandomStream> stream;
    std::string name;
    std::uint32_t id = 0;
    bool in_scratch = false;
    std::uint64_t noted_position = 0;
  };

  mutable TableMutex mutex_;
  HashMap<std::uint64_t, Entry> streams_ ABSL_GUARDED_BY(mutex_);  // By the node's serial number.
};

}  // namespace kiln
