// Constants that are tensor lists, as TensorFlow's constant folding leaves them. A graph's constant
// cannot hold a list, so the import adds nodes that build it.
#pragma once

#include "io/tensorflow/import/nodes/node_adder.h"

namespace kiln::io {

// The node that gives the list. Null, with nothing added, unless `attrs` are those of a Const whose
// value is one list of tensors that Kiln can hold.
const Node* add_list_constant(NodeAdder& adder, const Site& site, const Attrs& attrs);

}  // namespace kiln::io
