#include "runtime/op/infer.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/tensor/dtype_set.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// Paddings have two numbers for each dimension.
constexpr std::int64_t kMostPartialInts = std::int64_t{2} * kMaxRank;

}  // namespace

TensorInfo TensorInfo::of_constant(const Tensor& value) {
  return {.dtype = value.dtype(),
          .shape = value.shape(),
          .value = std::make_shared<const Tensor>(value)};
}

std::optional<std::vector<std::int64_t>> OpContext::ints(int index) const {
  const Tensor* tensor = value(index);
  if (tensor == nullptr) return std::nullopt;
  require((kAllIntegers | kBools).contains(tensor->dtype()), "input ", index,
          " must hold integers, not ", tensor->dtype());
  return to_ints(*tensor);
}

std::optional<std::int64_t> OpContext::int_scalar(int index) const {
  const std::int64_t count = shape(index).num_elements();
  require(count == 1 || count == kAny, "input ", index, " must be one number, but has shape ",
          shape(index));
  const auto values = ints(index);
  return values ? std::optional(values->front()) : std::nullopt;
}

std::optional<PartialInts> OpContext::partial_ints(int index) const {
  if (const auto values = ints(index)) return PartialInts(values->begin(), values->end());
  if (input(index).partial_ints) return *input(index).partial_ints;
  const std::int64_t count = shape(index).num_elements();
  if (count == kAny || count > kMostPartialInts) return std::nullopt;
  return PartialInts(count);
}

Shape OpContext::shape_from(int index) const {
  require(shape(index).rank() <= 1, "a shape must be a vector, but input ", index, " has shape ",
          shape(index));
  const auto sizes = partial_ints(index);
  if (!sizes) return Shape::unknown();
  Shape result;
  for (const auto& size : *sizes) {
    require(size.value_or(0) >= 0, "a dimension cannot have size ", size.value_or(0));
    result.push_back(size.value_or(kAny));
  }
  return result;
}

void InferContext::add_output(DType dtype, const Shape& shape) {
  outputs_.push_back({.dtype = dtype, .shape = shape});
}

void InferContext::add_output(const TensorInfo& info) { outputs_.push_back(info); }

void InferContext::add_constant_output(const Tensor& value) {
  outputs_.push_back(TensorInfo::of_constant(value));
}

void InferContext::add_ints_output(DType dtype, const Shape& shape, const PartialInts& elements) {
  const auto known = std::count_if(elements.begin(), elements.end(),
                                   [](const auto& element) { return element.has_value(); });
  if (known == std::ssize(elements)) {
    std::vector<std::int64_t> values;
    values.reserve(elements.size());
    for (const auto& element : elements) values.push_back(element.value_or(0));
    add_constant_output(Tensor::of<std::int64_t>(shape, values).converted(dtype));
    return;
  }
  add_output(dtype, shape);
  if (known > 0) outputs_.back().partial_ints = std::make_shared<const PartialInts>(elements);
}

void infer_like_first_input(InferContext& context) {
  context.add_output(context.dtype(0), context.shape(0));
}

}  // namespace kiln
