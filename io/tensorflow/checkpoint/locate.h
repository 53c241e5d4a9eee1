// Finding a checkpoint from what a user passes.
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
// The checkpoint of a .meta file: the one with its name, or else the latest if that adds a step.
FoundCheckpoint checkpoint_beside(const Path& meta);

}  // namespace kiln::io
