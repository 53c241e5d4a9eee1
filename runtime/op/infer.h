// What an op's shape rule sees.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/op/attrs.h"
#include "runtime/op/tensor_info.h"

namespace kiln {

struct OpDef;

// An op with its attributes and what is known of its inputs.
class OpContext {
 public:
  OpContext(const OpDef& op, const Attrs& attrs, std::span<const TensorInfo* const> inputs)
      : op_(op), attrs_(attrs), inputs_(inputs) {}

  const OpDef& op() const { return op_; }
  const Attrs& attrs() const { return attrs_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  const TensorInfo& input(int index) const { return *inputs_[index]; }
  DType dtype(int index) const { return input(index).dtype; }
  const Shape& shape(int index) const { return input(index).shape; }

  // The input's value if it is a constant, else null.
  const Tensor* value(int index) const { return input(index).value.get(); }
  // The elements, of any rank, of an integer input that is a constant.
  std::optional<std::vector<std::int64_t>> ints(int index) const;
  // The same for an input that must have exactly one element.
  std::optional<std::int64_t> int_scalar(int index) const;
  // As much as is known of the elements of an integer scalar or vector; nothing if its length is
  // unknown, or if it is longer than any shape and no constant.
  std::optional<PartialInts> partial_ints(int index) const;
  // The shape that an integer vector describes, as far as it is known. Refuses negative sizes.
  Shape shape_from(int index) const;

 private:
  const OpDef& op_;
  const Attrs& attrs_;
  std::span<const TensorInfo* const> inputs_;
};

class InferContext : public OpContext {
 public:
  InferContext(const OpContext& context, std::vector<TensorInfo>& outputs)
      : OpContext(context), outputs_(outputs) {}

  // Each adds the next output. A shape that is still not fully defined when the inputs' shapes and
  // plan-time values are known depends on data: the kernel calls RunContext::allocate_output().
  void add_output(DType dtype, const Shape& shape);
  void add_output(const TensorInfo& info);
  // A value that is known without running, as Shape's is. If all outputs are, no kernel runs.
  void add_constant_output(const Tensor& value);
  // An integer scalar or vector of which some elements are known; a constant if all are.
  void add_ints_output(DType dtype, const Shape& shape, const PartialInts& elements);

 private:
  std::vector<TensorInfo>& outputs_;
};

// An op whose shapes are settled, with its outputs: what its cost and its kernel depend on.
class SizedContext : public OpContext {
 public:
  SizedContext(const OpContext& context, std::span<const TensorInfo* const> outputs)
      : OpContext(context), outputs_(outputs) {}

  int output_count() const { return static_cast<int>(outputs_.size()); }
  const TensorInfo& output(int index) const { return *outputs_[index]; }
  DType output_dtype(int index) const { return output(index).dtype; }
  const Shape& output_shape(int index) const { return output(index).shape; }

 private:
  std::span<const TensorInfo* const> outputs_;
};

// The shape rule of an op whose one output has the dtype and shape of input 0.
void infer_like_first_input(InferContext& context);

}  // namespace kiln
