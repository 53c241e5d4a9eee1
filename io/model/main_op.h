// A SavedModel's main op, which TensorFlow runs after restoring the variables, and Kiln does not.
#pragma once

#include <string>

#include "io/model/saver_impl.h"
#include "io/tensorflow/format/model.pb.h"
#include "io/tensorflow/import/import_nodes.h"

namespace kiln::io {

// A warning if the main op would change a variable that `saver` restores; else empty. Whatever else
// it sets up stays unset, and so fails the runs that need it.
std::string main_op_warning(const tf::MetaGraphDef& meta, const NodesByName& nodes,
                            const SaverSpec& saver);

}  // namespace kiln::io
