// TensorFlow 1's TensorArray as a tensor list.
//
// An array is mutable state behind a handle, and each write gives a new "flow", a dummy number that
// later ops take so as to come after it. Here the flow is the list itself, and the handle unused.
// See missed_writes.h for ops that are ordered in other ways.
#pragma once

#include <string_view>

#include "io/tensorflow/import/nodes/node_adder.h"

namespace kiln::io {

// How many inputs the op takes, if it is one on an array that can be lifted; else 0.
int array_op_inputs(std::string_view op);
// Whether such an op gives a flow.
bool writes_array(std::string_view op);

// For a TensorArrayV3: a list.
const Node* add_array(NodeAdder& adder, const tf::NodeDef& def, Site site);
// The inputs of `site` are the op's, without the handle. `array` is the TensorArrayV3.
const Node* add_array_op(NodeAdder& adder, const tf::NodeDef& def, const tf::NodeDef& array,
                         Site site);

}  // namespace kiln::io
