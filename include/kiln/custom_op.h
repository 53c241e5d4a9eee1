/// \file
/// An op of your own: a shape rule, a kernel and a gradient. See examples/custom_op.cc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/attributes.h"
#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln {

/// A dtype and a shape.
struct TensorSpec {
  DType dtype = DType::kInvalid;  ///< The type of the elements.
  Shape shape{};                  ///< In a shape rule, it may be partly unknown.
};

/// What a shape rule sees.
struct ShapeContext {
  std::vector<TensorSpec> inputs;  ///< Their dtypes have been checked against CustomOp::inputs.
  Attributes attributes;           ///< The node's, with the op's defaults.
};

/// The elements of a kernel's input or output, in row-major order. It is valid until the kernel
/// returns. kiln/eigen.h maps one as an Eigen array or matrix.
template <class T>
class TensorView : public std::span<T> {
 public:
  /// A view of `shape.num_elements()` elements.
  TensorView(T* data, const Shape& shape)
      : std::span<T>(data, static_cast<std::size_t>(shape.num_elements())), shape_(shape) {}

  /// The sizes of the dimensions.
  const Shape& shape() const { return shape_; }

 private:
  Shape shape_;
};

/// What a kernel sees. Asking for a tensor that the node lacks, or for the wrong element type,
/// throws InvalidArgumentError.
class KernelContext {
 public:
  KernelContext(const KernelContext&) = delete;
  KernelContext& operator=(const KernelContext&) = delete;
  ~KernelContext() = default;

  /// The node's attributes, with the op's defaults.
  const Attributes& attributes() const;
  /// The dtype and shape of an input.
  const TensorSpec& input_spec(int index) const;

  /// An input.
  template <Element T>
  TensorView<const T> input(int index) const {
    return {static_cast<const T*>(input_data(index, kDTypeOf<T>)), input_spec(index).shape};
  }
  /// An output, of the shape that the rule gave. Its memory is not cleared, and overlaps no input:
  /// write every element.
  template <Element T>
  TensorView<T> output(int index) const {
    return {static_cast<T*>(output_data(index, kDTypeOf<T>)), output_shape(index)};
  }
  /// An output whose shape depends on data, so that the rule left it partly unknown. Call this
  /// once for each such output, outside parallel_for().
  template <Element T>
  TensorView<T> allocate_output(int index, const Shape& shape) {
    return {static_cast<T*>(allocate(index, kDTypeOf<T>, shape)), shape};
  }
  /// A copy of `text` that lasts until the outputs have been taken. An element of an output of
  /// strings must be such a copy, part of an input's string, or static. Call it outside
  /// parallel_for().
  std::string_view keep(std::string_view text);
  /// The bytes that CustomOp::workspace_bytes asked for, aligned to 64 and not cleared.
  std::span<std::byte> workspace() const;

  /// Calls `body(begin, end)` over ranges that cover [0, count): on the session's threads if
  /// `count` items of about `cycles_each` are worth sharing, and otherwise once.
  template <class Body>
  void parallel_for(std::int64_t count, double cycles_each, const Body& body) const {
    run_ranges(count, cycles_each, &body,
               [](const void* callable, std::int64_t begin, std::int64_t end) {
                 (*static_cast<const Body*>(callable))(begin, end);
               });
  }

 private:
  friend struct CustomOpAccess;
  struct Impl;
  explicit KernelContext(Impl& impl) : impl_(impl) {}

  const void* input_data(int index, DType dtype) const;
  void* output_data(int index, DType dtype) const;
  const Shape& output_shape(int index) const;
  void* allocate(int index, DType dtype, const Shape& shape);
  void run_ranges(std::int64_t count, double cycles_each, const void* callable,
                  void (*call)(const void*, std::int64_t, std::int64_t)) const;

  Impl& impl_;
};

/// What a gradient function sees.
struct BackwardContext {
  std::vector<Output> inputs;     ///< The node's inputs.
  std::vector<Output> outputs;    ///< The node's outputs.
  std::vector<Output> gradients;  ///< One for each output; zeros if the loss does not depend on it.
  std::vector<bool> needed;       ///< Whether each input's gradient is wanted.
  Attributes attributes;          ///< The node's, with the op's defaults.
};

/// One input of a CustomOp.
struct CustomInput {
  /// What it may be. By default float32, float64, int32, int64, uint8 or bool.
  std::vector<DType> dtypes{};
  /// Inputs that share a name, such as "T", must share a dtype. In a model file, the node's
  /// attribute of that name holds the dtype.
  std::string type_attribute{};
};

/// The definition of an op. Its functions may throw; Kiln adds the node to an Error's message.
struct CustomOp {
  std::string name;                   ///< The op's type, such as "ZeroOut".
  std::vector<CustomInput> inputs{};  ///< One for each input.
  Attributes defaults{};              ///< For the attributes that a node leaves out.

  /// Checks the inputs and gives the outputs. It runs as the graph is built, on shapes that may be
  /// partly unknown, and again on the actual ones before the kernel first runs on those.
  std::function<std::vector<TensorSpec>(const ShapeContext&)> shape_rule{};
  /// Computes the outputs. Several threads may call it at once. If it allocates nothing, a Step
  /// still allocates nothing after its first run.
  std::function<void(KernelContext&)> kernel{};
  /// Optional: the working memory that the kernel needs for inputs of these shapes.
  std::function<std::size_t(const ShapeContext&)> workspace_bytes{};
  /// Optional: builds each input's gradient from other ops; an empty Output means no gradient.
  /// Without this, differentiating through a `differentiable` op throws UnimplementedError.
  std::function<std::vector<Output>(const BackwardContext&)> gradient{};

  bool differentiable = true;  ///< False says that no gradient flows, as for a comparison.
  /// Whether it has an effect, or gives another result each time. Otherwise Kiln may compute it
  /// just once for constant inputs, and merge nodes that are alike.
  bool stateful = false;
};

/// Adds an op to one graph and its scratches, for ops::custom() and for the models that are
/// imported from then on. There it takes the place of any op of Kiln's that has its name, except
/// that it throws AlreadyExistsError for one that release 0.1 had, or that the graph already has.
void register_op(const Graph& graph, const CustomOp& op, Location where = Location::here());

namespace ops {

/// The options of custom().
struct CustomOptions {
  Attributes attributes{};  ///< The node's attributes.
  std::string name{};       ///< The node's name. By default, the op's.
};

/// A node of the op `type`, which register_op() added to `graph`.
Operation custom(const Graph& graph, std::string_view type, const OperandList& inputs,
                 const CustomOptions& options = {}, Location where = Location::here());

}  // namespace ops
}  // namespace kiln

#pragma GCC visibility pop
