// What a file's saver keeps that Kiln cannot hold, such as an input pipeline's position. Kiln never
// changes these tensors, but TensorFlow refuses a checkpoint without them. So a restore keeps their
// bytes, and a save writes them again.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "io/tensorflow/checkpoint/reader.h"
#include "runtime/base/fork.h"

namespace kiln::io {

// Any thread may use it. All savers of one import share it.
class CarriedTensors {
 public:
  // A key of an object graph also stands for the keys that start with it: a table has two.
  explicit CarriedTensors(std::set<std::string> keys) : keys_(std::move(keys)) {}

  RawEntries read(CheckpointReader& reader) const;
  // These replace what was kept under the same keys.
  void keep(const RawEntries& entries);

  struct Contents {
    RawEntries entries;
    std::vector<std::string> missing;  // The keys that no restored checkpoint had.
  };
  Contents contents() const;

 private:
  const std::set<std::string> keys_;
  mutable TableMutex mutex_;
  RawEntries kept_ ABSL_GUARDED_BY(mutex_);
};

// Whether TensorFlow made the key from a path through an object graph.
inline bool is_object_key(std::string_view key) {
  return key.find(".ATTRIBUTES/") != std::string_view::npos;
}

}  // namespace kiln::io
