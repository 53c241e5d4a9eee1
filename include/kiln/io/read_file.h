/// \file
/// Reading a file as part of a run.
#pragma once

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// A scalar string with the bytes, up to 2 GiB, of the file that the scalar `filename` names. Each
/// run reads it again. This node may read any file; one from a model file, only the model's folder.
Output read_file(const Operand& filename, const OpOptions& options = {},
                 Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
