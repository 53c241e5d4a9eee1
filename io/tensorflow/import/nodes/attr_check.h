// Keeps a file's attribute from being ignored. Kiln runs one of its own ops only if each attribute
// of the node is declared (see declared_attrs.h), describes the inputs, or has its default value.
// One whose name begins with "_" is an annotation, as in TensorFlow, unless it picks a kernel.
//
// So a Conv2D may have "strides" (declared) and "T" (the dtype of its inputs). If it also has an
// unknown attribute "mode", it still loads, but a run that needs it is refused.
#pragma once

#include <string>
#include <string_view>

#include "io/tensorflow/format/node_def.h"

namespace kiln::io {

// Why Kiln must not run the node, such as "with the attribute 'mode' = 2". Empty if its attributes
// are no reason: also for an op that Kiln lacks anyway, and for a custom op's own attributes.
std::string refused_attrs(const tf::NodeDef& def);
// The part of that which also holds for a custom op, whose attributes are its own.
std::string refused_output_order(const tf::NodeDef& def);

// Removes each attribute that is newer than TensorFlow 1.14 and has its default value, so that 1.14
// can load an export. `in_file`, which may be null, gives those that are newer than Kiln too.
void erase_newer_defaults(tf::NodeDef& def, const OpDefinitions* in_file);

// Whether the attribute gives the dtypes or the number of some of the op's inputs.
bool describes_inputs(const tf::OpDef& definition, std::string_view attr);

}  // namespace kiln::io
