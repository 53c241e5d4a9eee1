// Joining the checkpoints that a sharded saver writes, one for each device.
#pragma once

#include <vector>

#include "io/files/file.h"

namespace kiln::io {

// Replaces the checkpoint at `merged`, as write_checkpoint() does, with one that has the tensors of
// all the V2 checkpoints `parts`, and then deletes those. It takes the folders' locks itself.
void merge_checkpoints(const std::vector<Path>& parts, const Path& merged);

}  // namespace kiln::io
