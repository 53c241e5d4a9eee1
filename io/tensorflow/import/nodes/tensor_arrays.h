// TensorFlow 1's TensorArray as a tensor list.
//
// An array is mutable state behind a handle, and each write gives a new "flow", a dummy number that
// later ops take so as to come after it. Here the flow is the list itself, and the handle is
// unused:
//
//   flow2 = TensorArrayWriteV3(handle, i, x, flow1)  ->  list2 = TensorListSetItem(list1, i, x)
//   y = TensorArrayReadV3(handle, i, flow2)          ->  y = TensorListGetItem(list2, i)
//
// See structure/missed_writes.h for ops that are ordered in other ways.
#pragma once

#include <string_view>

#include "io/tensorflow/import/nodes/node_adder.h"

namespace kiln::io {

// How many inputs the op takes, if it is one on an array that can be lifted; else 0.
int array_op_inputs(std::string_view op);
// Whether such an op gives a flow.
bool writes_array(std::string_view op);

// Adds the list that stands for a TensorArrayV3.
const Node* add_array(NodeAdder& adder, const tf::NodeDef& def, Site site);
// Adds the list op that stands for `def`. The inputs of `site` are those of `def`, without the
// handle, and `array` is the TensorArrayV3.
const Node* add_array_op(NodeAdder& adder, const tf::NodeDef& def, const tf::NodeDef& array,
                         Site site);

}  // namespace kiln::io
