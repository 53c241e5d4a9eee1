// The streams of random ops in a checkpoint, under kStreamKeyPrefix. `scope` is an import's prefix,
// which their keys leave out.
#pragma once

#include <string>
#include <vector>

#include "io/tensorflow/checkpoint/reader.h"
#include "io/tensorflow/checkpoint/writer.h"
#include "runtime/session/session_access.h"

namespace kiln::io {

void add_streams(const std::vector<SavedStream>& streams, const std::string& scope,
                 std::vector<TensorToSave>& tensors);
std::vector<SavedStream> read_streams(CheckpointReader& reader, const std::string& scope);

}  // namespace kiln::io
