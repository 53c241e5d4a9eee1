// The inputs for which Kiln takes either a scalar or a vector of one, and TensorFlow only one of
// the two. `ops::reshape(x, -1)` and `ops::argmax(x, {1})` both run, so the file needs a Reshape.
#pragma once

#include <optional>

#include "runtime/graph/node.h"

namespace kiln::io {

// The shape that input `index` must be given in a file, if it is known to have the other rank.
std::optional<Tensor> shape_for_tensorflow(const Node& node, int index);

}  // namespace kiln::io
