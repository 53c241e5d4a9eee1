// Signatures that a TensorFlow 2 SavedModel lacks: a Hub module has none, and a Keras 2 model has
// none for training.
//
// Python calls such a model as `model(x)`, which runs a function of the file's library. The graph
// does not call that function, so this adds nodes that do: a placeholder for each argument, and a
// call that also takes the variables, constants and tables which the function captured.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/model/saver_trace.h"

namespace kiln::io {

// Python's name for what `model(x)` calls.
inline constexpr std::string_view kCallSignature = "__call__";

// Whether the signature is one to call. The others name initializers.
inline bool is_callable_signature(std::string_view name) {
  return !name.starts_with("__saved_model_");
}

// If `meta` has no signature, adds one for the root's "__call__", or else for each of the root's
// functions. `for_training` also adds "training", for `__call__(..., training=True)`. Returns the
// names of the new nodes that fill the tables of those calls.
std::vector<std::string> add_root_signatures(tf::MetaGraphDef& meta, const SaverTrace& saver,
                                             bool for_training);

}  // namespace kiln::io
