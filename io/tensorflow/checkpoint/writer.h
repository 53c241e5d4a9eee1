// Writing a V2 checkpoint.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "io/tensorflow/checkpoint/raw_entry.h"
#include "io/tensorflow/checkpoint/slice.h"

namespace kiln::io {

struct TensorToSave {
  std::string key;
  Tensor value;
  std::optional<Slice> slice{};  // Set if the value is only part of what the key names.
};

struct CheckpointContents {
  std::vector<TensorToSave> tensors{};
  RawEntries raw{};
  std::optional<tf::StepRecord> step{};
};

// Replaces the checkpoint at `prefix` whole, or leaves it as it was; see pending(). The caller
// holds the folder's lock.
void write_checkpoint(const Path& prefix, const CheckpointContents& contents);

}  // namespace kiln::io
