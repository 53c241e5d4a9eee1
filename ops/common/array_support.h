// What the files of the array family share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/operand.h"
#include "runtime/op/op.h"

namespace kiln {

// Signatures.

// An int32 or int64 input that decides a shape.
constexpr Param plan_ints(const char* type_attr) {
  return input(type_attr, kIndices).at_plan_time();
}
inline constexpr Param kPlanInt32 = input(DType::kInt32).at_plan_time();

// Shape rules.

// The elements of an input that may be part of a shape computation: an int32 or int64 scalar or
// short vector. Nothing for any other input.
std::optional<PartialInts> shape_ints(const OpContext& context, int index);
// Adds an output with the given elements if it can be part of a shape computation, else without.
void add_output_with_ints(InferContext& context, DType dtype, const Shape& shape,
                          const std::optional<PartialInts>& elements);

// Element `i` of a constant int32 or int64 input, which prepare can count on if it is at_plan_time.
std::int64_t planned_int(const OpContext& context, int index, std::int64_t i = 0);
std::vector<std::int64_t> planned_ints(const OpContext& context, int index);

// The length of a vector input, or kAny. `what` names it.
std::int64_t vector_length(const OpContext& context, int index, std::string_view what);
// Shape::of_rank() for a number that comes from a file: unknown for kAny, and refused if too large.
Shape shape_of_rank(std::int64_t rank);
// An attribute that says how many outputs a node has. Refuses an absurd number.
int output_count_attr(const OpContext& context, std::string_view name, int minimum);
// An attribute that must be int32 or int64.
DType index_dtype_attr(const OpContext& context, std::string_view name);

Shape with_dim_inserted(const Shape& shape, int axis, std::int64_t size);
Shape with_dim_removed(const Shape& shape, int axis);
// Dimensions from `begin` on.
Shape trailing_dims(const Shape& shape, int begin);
// `shape` as three dimensions: those before `axis`, the axis, and those after. It has elements.
Shape around_axis(const Shape& shape, int axis);

// What is added or removed at the two ends of a dimension. Sizes may be kAny.
struct Margin {
  std::int64_t before = 0;
  std::int64_t after = 0;

  std::int64_t around(std::int64_t size) const;
  std::int64_t within(std::int64_t size) const;
};
// A row of a constant input of shape [n, 2], such as paddings. Refuses negative numbers.
Margin margin_of(const OpContext& context, int index, int row);

// Kernels and rewrites.

// The elements of an int32 or int64 tensor, so that a kernel need not be compiled for both.
class IndexView {
 public:
  IndexView(DType dtype, const void* data) : wide_(dtype == DType::kInt64), data_(data) {}

  std::int64_t operator[](std::int64_t i) const {
    return wide_ ? static_cast<const std::int64_t*>(data_)[i]
                 : static_cast<const std::int32_t*>(data_)[i];
  }

 private:
  bool wide_;
  const void* data_;
};

// Sets element `i` of an int32 or int64 tensor.
inline void write_index(DType dtype, void* data, std::int64_t i, std::int64_t value) {
  if (dtype == DType::kInt64) {
    static_cast<std::int64_t*>(data)[i] = value;
  } else {
    static_cast<std::int32_t*>(data)[i] = static_cast<std::int32_t>(value);
  }
}

// The scalar 0 or 1 (false or true) in `dtype`.
Tensor zero_of(DType dtype);
Tensor one_of(DType dtype);

// Simplifies an op that changes nothing unless it changes the shape.
void drop_if_shape_is_kept(Rewriter& rewriter, Instr& instr);

// Builders and gradients.

// For a builder whose default name in TensorFlow is not its op's.
inline std::string name_or(const std::string& name, const char* fallback) {
  return name.empty() ? fallback : name;
}
// The shape of `tensor`, as a vector of `dtype`.
Output shape_as(const Output& tensor, DType dtype);
// `tensor` in the shape of `model`, and with all that is known of that shape.
Output reshape_like(const Output& tensor, const Output& model);
// The one value of an input such as an axis: a number if it is a constant, else a scalar tensor.
Operand as_scalar(const Output& tensor);
// Runs a builder's own checks, and names the user's line in any error.
void check_call(std::string_view what, Location where, FunctionRef<void()> check);
// The later of the two in: kInvalid, bool, uint8, int32, int64, float32, float64.
DType wider_dtype(DType a, DType b);
// A vector that holds the one scalar.
Operand as_vector(const Operand& scalar);
// `operand`, cast if it is not of `dtype`.
Operand as_dtype(const Operand& operand, DType dtype);

}  // namespace kiln
