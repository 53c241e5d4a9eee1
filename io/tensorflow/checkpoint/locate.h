// Finding a checkpoint from what a user passes: its prefix, one of its files, or a folder.
//
// For example "run/model-200", "run/model-200.index" and "run" may all lead to the prefix
// "run/model-200". For a folder, its state file says which checkpoint is the latest. If that file
// is missing or wrong, the checkpoint with the highest global step is taken, with a warning.
#pragma once

#include <optional>
#include <string>

#include "io/files/file.h"

namespace kiln::io {

struct FoundCheckpoint {
  std::optional<Path> prefix{};
  // Set if TensorFlow would not have taken this one, or if the state file led to nothing.
  std::string warning{};
};

// The checkpoint that the folder's state file names; failing that, the one with the highest step.
FoundCheckpoint find_latest(const Path& folder);
// What a prefix, a file or a folder stands for. It always has a prefix: throws NotFoundError.
FoundCheckpoint find_checkpoint(const Path& path);
// The checkpoint that goes with "model.meta": "model" itself, or else the folder's latest if that
// is "model-STEP".
FoundCheckpoint checkpoint_beside(const Path& meta);

}  // namespace kiln::io
