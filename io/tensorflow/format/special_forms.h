// The few ops that a file spells otherwise than a graph holds them.
#pragma once

#include <string_view>

#include "runtime/graph/change.h"

namespace kiln::io {

// The attribute of an Assert that holds the message of assert_that(), which a file has as an input.
constexpr std::string_view kAssertMessage = "_message";

// The attribute of a TensorListSetItem that may write past the end.
constexpr std::string_view kGrowsList = "resize_if_index_out_of_bounds";
// The attribute of an IdentityN that names the function which computes its gradient. See
// io/tensorflow/import/function_gradient.h.
inline constexpr const char* kGradientFunction = "_kiln_gradient_function";

// The dtype that a file gives the tensor: "resource" for a variable's handle, "variant" for a list
// or an encoded ragged tensor, and "string" for the handle of a table of TensorFlow's first
// version.
DType file_dtype(const Edge& edge);

// Whether the node is an Assert to which an export adds its message. TensorFlow's needs some data.
inline bool needs_message(const Node& node) {
  return node.runnable() && node.op->name == "Assert" &&
         (node.attrs.has(kAssertMessage) || node.inputs.size() == 1);
}

// A shape as the ops on tensor lists take it.
Tensor shape_as_tensor(const Shape& shape);

// Drops the data that an Assert cannot print, and picks the op for lists where Kiln has its own.
void to_kiln_form(NodeSpec& spec, const OpRegistry& ops);
// TensorFlow's name for the op.
std::string_view file_op_name(const OpDef& op);

}  // namespace kiln::io
