// What the signatures and shape rules of the array ops share.
//
// Graphs often compute shapes with array ops. Such small integer tensors carry their known elements
// (PartialInts) through the shape rules. If x has shape [?, 28, 28], then shape(x) is known to be
// [?, 28, 28], shape(x)[1:] is the constant [28, 28], and a reshape to that has a known shape.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/op/op.h"

namespace kiln {

// An int32 or int64 input that decides a shape.
constexpr Param plan_ints(const char* type_attr) {
  return input(type_attr, kIndices).at_plan_time();
}
inline constexpr Param kPlanInt32 = input(DType::kInt32).at_plan_time();

// The elements of an input that may be part of a shape computation: an int32 or int64 scalar or
// short vector. Nothing for any other input.
std::optional<PartialInts> shape_ints(const OpContext& context, int index);
// Adds an output with the given elements if it can be part of a shape computation, else without.
void add_output_with_ints(InferContext& context, DType dtype, const Shape& shape,
                          const std::optional<PartialInts>& elements);

// Element `i` of a constant int32 or int64 input, which an at_plan_time() input always is in
// prepare.
std::int64_t planned_int(const OpContext& context, int index, std::int64_t i = 0);
std::vector<std::int64_t> planned_ints(const OpContext& context, int index);

// The length of a vector input, or kAny. `what` names it.
std::int64_t vector_length(const OpContext& context, int index, std::string_view what);
// An attribute that says how many outputs a node has. Refuses more than 100,000.
int output_count_attr(const OpContext& context, std::string_view name, int minimum);
// An attribute that must be int32 or int64.
DType index_dtype_attr(const OpContext& context, std::string_view name);

}  // namespace kiln
