// What a SavedModel's object graph says about its functions.
#pragma once

#include "io/tensorflow/format/model.pb.h"
#include "io/tensorflow/import/import_nodes.h"

namespace kiln::io {

// What the import of a SavedModel needs in order to call its gradient functions.
SavedFunctions saved_functions(const tf::MetaGraphDef& meta);

}  // namespace kiln::io
