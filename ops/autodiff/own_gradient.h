// A node's own gradient, which a file gives it in place of its op's.
#pragma once

#include "runtime/graph/node.h"

namespace kiln {

// The name of the gradient, as TensorFlow's gradient_override_map and custom_gradient record it. It
// is either another op's name, or that of a custom gradient function, which only some files
// contain.
inline constexpr const char* kGradientOpType = "_gradient_op_type";

// Marks the node that ends an imported call which writes variables, such as batch norm's
// statistics. As in TensorFlow, a gradient through the call then runs those writes, even if it
// needs no result.
inline constexpr const char* kCallWrites = "_kiln_call_writes";

// A custom gradient function from a file, as an attribute of the node.
struct OwnGradient : AttrObject {
  static constexpr const char* kAttr = "_kiln_own_gradient";

  virtual void build(GradientContext& context) const = 0;
};

// The node's own gradient, or else its op's. kNotWritten if Kiln has none for it.
GradientRule gradient_of(const Node& node, const OpRegistry& ops);
// Says why gradient_of() gave kNotWritten.
[[noreturn]] void throw_no_gradient(const Node& node);

// For a GradientFn that serves several ops: the one whose gradient is wanted.
const OpDef& op_differentiated_as(const GradientContext& context);

}  // namespace kiln
