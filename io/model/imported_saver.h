// From a file's saver to one of the variables that the import has added.
#pragma once

#include <string>

#include "io/model/file_saver.h"
#include "io/tensorflow/import/import_nodes.h"

namespace kiln::io {

// Also records the keys with the graph, for Saver(graph). `is_collected` says whether the import
// adds its variables to the graph's collections.
SaverSpec import_saver(Change& change, const FileSaver& saver, const NodesByName& nodes,
                       const std::string& prefix, bool is_collected);

}  // namespace kiln::io
