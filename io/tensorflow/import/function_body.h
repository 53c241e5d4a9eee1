// From a FunctionDef to nodes like those of a graph.
#pragma once

#include "io/tensorflow/import/functions.h"

namespace kiln::io {

// Fills in the function's nodes and results. `attrs` has the values of its placeholders.
void read_function(const tf::FunctionDef& definition, const tf::NodeDef& attrs,
                   const OpDefinitions* op_definitions, Function& function);

}  // namespace kiln::io
