// From a FunctionDef to nodes like those of a graph.
//
// Each argument becomes an "_Arg" node, each attribute placeholder such as $T gets the call's
// value, and each input is respelt: Neg("a") becomes Neg("a#0:0"), and "top:indices:0" becomes
// "top:1".
#pragma once

#include "io/tensorflow/import/functions.h"

namespace kiln::io {

// Fills in the function's nodes and results. `attrs` has the values of its placeholders.
void read_function(const tf::FunctionDef& definition, const tf::NodeDef& attrs,
                   const OpDefinitions* op_definitions, Function& function);

}  // namespace kiln::io
