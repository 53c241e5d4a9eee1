#pragma once

#include "io/graph/import_nodes.h"
#include "io/proto/model.pb.h"

namespace kiln::io {

// What the import of a SavedModel needs in order to call its gradient functions.
SavedFunctions saved_functions(const tf::MetaGraphDef& meta);

}  // namespace kiln::io
