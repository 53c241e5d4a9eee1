// Adding nodes to a graph: the tools with which the public builders in kiln::ops are written.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"
#include "runtime/base/function_ref.h"
#include "runtime/op/attrs.h"

namespace kiln {

struct OpDef;

// Adds one node, and constants for its numbers, to the graph of its inputs: all or nothing. The
// node is named `name`, or else `type`. Inside a Composite, the node records the composite's
// location, not `where`.
Operation add_op(std::string_view type, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where);
// For an op whose inputs may all be numbers.
Operation add_op(const Graph& graph, std::string_view type, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where);
// For a user's op, whose name one of Kiln's may have too.
Operation add_op(const Graph& graph, const OpDef& op, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where);

// The same, returning output 0. The defaults are for gradients and other code inside a Composite.
Output add_tensor(std::string_view type, const OperandList& inputs, Attrs attrs = {},
                  std::string_view name = {}, Location where = Location::here());
Output add_tensor(const Graph& graph, std::string_view type, const OperandList& inputs,
                  Attrs attrs = {}, std::string_view name = {}, Location where = Location::here());

// What is known of an operand without adding it to a graph.
Shape shape_of(const Operand& operand);
DType dtype_of(const Operand& operand);  // For numbers, the dtype that they take by default.
std::optional<Tensor> constant_value(const Operand& operand);
std::optional<std::vector<std::int64_t>> constant_ints(const Operand& operand);

// Whether it is a VarHandleOp, as only imported graphs have, and so takes the Resource ops.
bool is_resource_variable(const Output& tensor);

// For a builder whose default name in TensorFlow is not its op's.
inline std::string name_or(const std::string& name, const char* fallback) {
  return name.empty() ? fallback : name;
}

// Runs a builder's own checks, and names `what` and the user's line in any error.
void check_call(std::string_view what, Location where, FunctionRef<void()> check);

// A node's attributes, with its op's defaults.
Attrs attrs_of(const Operation& operation);

// For a builder that adds several nodes. While a Composite lives, all that this thread adds is one
// change to the graph. The change is refused at once if the graph is finalized, its nodes record
// the user's line, they go into the inputs' Scratch if they have one, and they are removed again if
// an exception leaves the scope.
//
//   Composite composite("l2_normalize", {x}, options.name, where);
//   const Output input = composite.tensor(x);
//   return composite.result(input * rsqrt(reduce_sum(square(input))));
class Composite {
 public:
  // Opens a name scope called `name`, or else `what`.
  Composite(std::string_view what, const OperandList& inputs, std::string_view name,
            Location where);
  Composite(const Graph& graph, std::string_view what, const OperandList& inputs,
            std::string_view name, Location where);
  // Open no name scope: for a builder that is one op and its helpers, such as reduce_sum.
  Composite(std::string_view what, const OperandList& inputs, Location where);
  Composite(const Graph& graph, std::string_view what, const OperandList& inputs, Location where);
  Composite(const Composite&) = delete;
  Composite& operator=(const Composite&) = delete;
  ~Composite();

  const Graph& graph() const;
  // The operand as a tensor of the graph. Numbers take `dtype`, if it is given.
  Output tensor(const Operand& operand, DType dtype = DType::kInvalid) const;
  // `tensor`; or, if the user gave the composite a name, a tensor of exactly that name.
  Output result(const Output& tensor) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kiln
