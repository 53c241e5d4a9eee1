/// \file
/// The ops that only a session with SessionOptions::allow_file_ops runs.
#pragma once

#include "kiln/handles.h"

#pragma GCC visibility push(default)

namespace kiln {

/// Whether the node is an imported SaveV2, RestoreV2, WriteFile or the like, which a session with
/// SessionOptions::allow_file_ops runs. Operation::runnable() and missing_ops() speak for a session
/// without that option, so they count such a node as one that Kiln cannot run.
bool is_file_op(const Operation& operation);

}  // namespace kiln

#pragma GCC visibility pop
