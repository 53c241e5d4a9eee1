// Turning the inputs that a user writes (tensors, plain numbers and braced lists of both) into
// tensors of a graph.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/operand.h"
#include "runtime/graph/change.h"

namespace kiln {

// An operand nests only as deep as the braces in the user's source, so these may recurse.
struct OperandAccess {
  // The store that a node belongs in if it has this operand and other inputs from `store`; see
  // join_stores(). Null if `store` is null and the operand has no tensor of a graph.
  static std::shared_ptr<GraphStore> join(std::shared_ptr<GraphStore> store,
                                          const Operand& operand);
  // The dtype that the operand has whatever the op; none for plain numbers.
  static std::optional<DType> fixed_dtype(const Operand& operand);
  // The dtype that plain numbers take if the op accepts any of `allowed`.
  static DType default_dtype(const Operand& operand, DTypeSet allowed);
  static Shape shape(const Operand& operand);
  // The value, if it is known, with plain numbers as `dtype`.
  static std::optional<Tensor> value(const Operand& operand, DType dtype);
  static bool is_tensor_of_graph(const Operand& operand) {
    return operand.kind_ == Operand::Kind::kOutput;
  }
  // Whether it is a value that the program has computed or loaded, and not a literal such as 2,
  // {-1, 784} or "text".
  static bool is_data(const Operand& operand);
  // For messages: a node's name, or the numbers.
  static std::string describe(const Operand& operand);
  // Adds what nodes the operand needs, with plain numbers as `dtype`.
  static Edge materialize(Change& change, const Operand& operand, DType dtype,
                          std::string_view name);
};

}  // namespace kiln
