// What the public builders in kiln::ops are made of.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"
#include "runtime/op/attrs.h"

namespace kiln {

// Adds one node, and constants for its numbers, to the graph of its inputs: all or nothing. The
// node is named `name`, or else `type`. Inside a Composite, `where` gives way to the composite's.
Operation add_op(std::string_view type, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where);
// For an op whose inputs may all be numbers.
Operation add_op(const Graph& graph, std::string_view type, const OperandList& inputs, Attrs attrs,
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

// A node's attributes, with its op's defaults.
Attrs attrs_of(const Operation& operation);

// Makes everything that this thread adds while it lives one change: refused at once if the graph is
// finalized, credited to the user's line, in the inputs' Scratch if they have one, and undone if an
// exception leaves the scope.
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
