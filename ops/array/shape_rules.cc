#include "ops/array/shape_rules.h"

#include "ops/common/index_view.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

constexpr std::int64_t kMaxOutputs = 100'000;

bool is_like_a_shape(DType dtype, const Shape& shape) {
  return kIndices.contains(dtype) && shape.is_fully_defined() && shape.rank() <= 1 &&
         shape.num_elements() <= kMaxRank;
}

const Tensor& planned_value(const OpContext& context, int index) {
  const Tensor* value = context.value(index);
  if (value == nullptr) throw InternalError(cat("input ", index, " is not known at plan time"));
  return *value;
}

}  // namespace

std::optional<PartialInts> shape_ints(const OpContext& context, int index) {
  if (!is_like_a_shape(context.dtype(index), context.shape(index))) return std::nullopt;
  return context.partial_ints(index);
}

void add_output_with_ints(InferContext& context, DType dtype, const Shape& shape,
                          const std::optional<PartialInts>& elements) {
  if (elements && is_like_a_shape(dtype, shape)) {
    context.add_ints_output(dtype, shape, *elements);
  } else {
    context.add_output(dtype, shape);
  }
}

std::int64_t planned_int(const OpContext& context, int index, std::int64_t i) {
  return IndexView(context.dtype(index), planned_value(context, index).data())[i];
}

std::vector<std::int64_t> planned_ints(const OpContext& context, int index) {
  return to_ints(planned_value(context, index));
}

std::int64_t vector_length(const OpContext& context, int index, std::string_view what) {
  return with_rank(context.shape(index), 1, what)[0];
}

int output_count_attr(const OpContext& context, std::string_view name, int minimum) {
  const std::int64_t count = context.attrs().get_int(name);
  require(count >= minimum, name, " must be at least ", minimum, ", but is ", count);
  if (count > kMaxOutputs) {
    throw ResourceExhaustedError(
        cat(name, " is ", count, ", past the limit of ", kMaxOutputs, " outputs for one node"));
  }
  return static_cast<int>(count);
}

DType index_dtype_attr(const OpContext& context, std::string_view name) {
  const DType dtype = context.attrs().get_dtype(name);
  require(kIndices.contains(dtype), name, " must be int32 or int64, but is ", dtype);
  return dtype;
}

}  // namespace kiln
