// What a graph remembers of the files that were imported into it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "io/tensorflow/format/graph.pb.h"
#include "runtime/graph/change.h"

namespace kiln::io {

// Whether an import repeats an earlier one, which is a common cause of a growing graph.
struct Repetition {
  int earlier_imports = 0;  // Of the same file.
  std::string warning;      // Set the first time that a line repeats an import.
};

// Notes an import of the file whose content has this fingerprint, and keeps its functions.
Repetition record_import(Change& change, std::size_t fingerprint, std::string_view source,
                         const tf::FunctionDefLibrary& functions);

// Adds the functions of every imported file. Throws InvalidArgumentError if two differ and have one
// name.
void export_functions(const GraphStore& store, tf::GraphDef& graph);

}  // namespace kiln::io
