/// \file
/// Handles to the nodes and tensors of a graph.
///
/// Handles are cheap values that do not keep their graph alive. Using one that is empty, or whose
/// graph or Scratch is gone, throws FailedPreconditionError; using one in another graph throws
/// InvalidArgumentError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "kiln/attributes.h"
#include "kiln/dtype.h"
#include "kiln/location.h"
#include "kiln/shape.h"

#pragma GCC visibility push(default)

namespace kiln {

class Graph;
class GraphStore;
class Output;
class Subscript;

/// A node of a graph.
class Operation {
 public:
  /// An empty handle.
  Operation() = default;
  /// The node that makes `output`, so that a tensor can stand where a node is wanted.
  Operation(const Output& output);

  /// False for an empty handle.
  explicit operator bool() const { return serial_ != 0; }

  /// The unique name, such as "scope/add_1".
  std::string name() const;
  /// TensorFlow's name for the op, such as "AddV2".
  std::string type() const;
  /// The line that made the node.
  Location location() const;
  /// The model file that the node was imported from; empty for a node that was built here.
  std::string file() const;
  /// The graph, or the Scratch, that the node belongs to.
  Graph graph() const;
  /// The node's index in Graph::get_operations() of the graph, or the Scratch, that it was added
  /// to. It lets a vector stand in for a map from nodes.
  std::size_t position() const;
  /// The node's share of Graph::bytes(). What nodes have in common counts for the first of them.
  std::size_t bytes() const;

  /// The attributes under TensorFlow's names, with the op's defaults and those that follow from the
  /// inputs, such as "T". Any that no getter could read, such as a function, is left out.
  Attributes attributes() const;
  /// Whether the node's output is a variable itself, and not an alias of one or its value.
  bool is_variable() const;
  /// False for an imported node that Kiln cannot run. Only a run that needs it fails.
  bool runnable() const;
  /// Such as "Kiln cannot run PyFunc"; empty if the node is runnable().
  std::string why_not_runnable() const;

  /// How many branches and loops the node is inside. A run can feed or fetch only at depth 0.
  int depth() const;
  /// The innermost If, Case or While node that this one is inside. It is empty at depth 0, and
  /// until that node is built. Takes time in proportion to the graph.
  Operation owner() const;

  /// The tensors that the node consumes.
  std::vector<Output> inputs() const;
  /// The nodes that must run before this one.
  std::vector<Operation> control_inputs() const;
  /// The tensors that the node makes.
  std::vector<Output> outputs() const;
  /// One of outputs(). Throws OutOfRangeError if there is none at `index`.
  Output output(int index) const;

  /// Whether both are the same node.
  bool operator==(const Operation& other) const;

 private:
  friend struct HandleAccess;
  friend struct std::hash<Operation>;

  std::weak_ptr<GraphStore> store_;
  std::uint64_t serial_ = 0;  // Never used twice, unlike the id of a node that was rolled back.
  std::uint32_t id_ = 0;
};

/// A tensor in a graph: an output of a node. It has no value until a session runs it.
class Output {
 public:
  /// An empty handle.
  Output() = default;

  /// False for an empty handle.
  explicit operator bool() const { return static_cast<bool>(op_); }

  /// The node's name and the output's index, such as "scope/add_1:0".
  std::string name() const;
  /// The type of the elements.
  DType dtype() const;
  /// What is known of the shape before a run.
  Shape shape() const;
  /// The size along `axis`; a negative axis counts from the end. Throws InvalidArgumentError if it
  /// is not known before a run, where `shape()[axis]` gives -1. ops::size_along() works for both.
  std::int64_t known_size(int axis) const;
  /// For a tensor list, whose dtype() is kVariant, the dtype of the tensors in it; else dtype().
  DType element_dtype() const;
  /// For a tensor list, whose shape() is a scalar's, the shape of the tensors in it; else shape().
  Shape element_shape() const;
  /// The node that makes the tensor.
  Operation op() const { return op_; }
  /// Which of the node's outputs this is.
  int index() const { return index_; }
  /// The graph, or the Scratch, that the tensor belongs to.
  Graph graph() const;

  /// Adds a slice of the tensor to the graph. See Subscript in kiln/ops/array.h.
  Output operator[](const Subscript& subscript) const;

  /// Whether both are the same tensor. To compare elements, use ops::equal.
  bool operator==(const Output& other) const = default;

 private:
  friend struct HandleAccess;

  Operation op_;
  int index_ = 0;
};

/// A tensor whose value each session keeps between runs. As an Output, it reads that value.
class Variable : public Output {
 public:
  /// An empty handle.
  Variable() = default;
  /// The variable that `output` is, or is an alias of (such as "w/read:0"). Throws
  /// InvalidArgumentError for any other tensor.
  explicit Variable(const Output& output);

  /// The node that gives the variable its first value; empty if the graph names none.
  Operation initializer() const;
  /// The tensor that the initializer assigns; empty if the graph names none.
  Output initial_value() const;
  /// Whether optimizers update the variable by default.
  bool trainable() const;
};

/// Prints the name and the op.
std::ostream& operator<<(std::ostream& out, const Operation& operation);
/// Prints the name, the dtype and the shape.
std::ostream& operator<<(std::ostream& out, const Output& output);

}  // namespace kiln

/// Lets an Operation be the key of an unordered container.
template <>
struct std::hash<kiln::Operation> {
  /// The hash.
  std::size_t operator()(const kiln::Operation& op) const noexcept { return op.serial_; }
};

/// Lets an Output be the key of an unordered container.
template <>
struct std::hash<kiln::Output> {
  /// The hash.
  std::size_t operator()(const kiln::Output& output) const noexcept {
    return (std::hash<kiln::Operation>()(output.op()) * 31) + output.index();
  }
};

#pragma GCC visibility pop
