#include "ops/common/array_support.h"

#include <algorithm>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "runtime/plan/rewriter.h"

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
  std::vector<std::int64_t> values(planned_value(context, index).num_elements());
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = planned_int(context, index, i);
  return values;
}

std::int64_t vector_length(const OpContext& context, int index, std::string_view what) {
  return with_rank(context.shape(index), 1, what)[0];
}

Shape shape_of_rank(std::int64_t rank) {
  if (rank == kAny) return Shape::unknown();
  if (rank > kMaxRank) {
    throw ResourceExhaustedError(cat("a rank of ", rank, " is past the limit of ", kMaxRank));
  }
  return Shape::of_rank(static_cast<int>(rank));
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

Shape with_dim_inserted(const Shape& shape, int axis, std::int64_t size) {
  Shape front = sub_shape(shape, 0, axis);
  front.push_back(size);
  return concat_shapes(front, trailing_dims(shape, axis));
}

Shape with_dim_removed(const Shape& shape, int axis) {
  return concat_shapes(sub_shape(shape, 0, axis), trailing_dims(shape, axis + 1));
}

Shape trailing_dims(const Shape& shape, int begin) {
  return shape.has_rank() ? sub_shape(shape, begin, shape.rank()) : shape;
}

Shape around_axis(const Shape& shape, int axis) {
  return {product_of_dims(shape, 0, axis), shape[axis],
          product_of_dims(shape, axis + 1, shape.rank())};
}

std::int64_t Margin::around(std::int64_t size) const {
  return add_dims(size, add_dims(before, after));
}

std::int64_t Margin::within(std::int64_t size) const {
  require(size == kAny || around(0) <= size, "cannot take ", before, " and ", after,
          " elements off a dimension of size ", size);
  return size == kAny ? kAny : size - around(0);
}

Margin margin_of(const OpContext& context, int index, int row) {
  const std::int64_t first = std::int64_t{2} * row;
  const Margin margin = {.before = planned_int(context, index, first),
                         .after = planned_int(context, index, first + 1)};
  require(margin.before >= 0 && margin.after >= 0, "paddings and crops must not be negative, but ",
          "row ", row, " is [", margin.before, ", ", margin.after, "]");
  return margin;
}

Tensor zero_of(DType dtype) { return {dtype, Shape()}; }

Tensor one_of(DType dtype) {
  return dispatch<kAllDTypes>(dtype, []<class T>() { return Tensor::scalar(T{1}); });
}

void drop_if_shape_is_kept(Rewriter& rewriter, Instr& instr) {
  const Shape& shape = instr.outputs[0]->shape();
  // An input that is computed during the run may yet turn out to be wrong.
  const bool checked = std::all_of(instr.inputs.begin() + 1, instr.inputs.end(),
                                   [](const Value* value) { return value->constant() != nullptr; });
  if (checked && shape.is_fully_defined() && shape == instr.inputs[0]->shape()) {
    rewriter.replace(instr.outputs[0], instr.inputs[0]);
  }
}

Output shape_as(const Output& tensor, DType dtype) {
  return dtype == DType::kInt32 ? shape_tensor(tensor) : ops::shape(tensor, {.out_type = dtype});
}

Output reshape_like(const Output& tensor, const Output& model) {
  const Shape shape = model.shape();
  if (shape.is_fully_defined() && shape == tensor.shape()) return tensor;
  return ops::reshape(tensor, shape_tensor(model));
}

Operand as_scalar(const Output& tensor) {
  if (const auto known = constant_ints(tensor)) return known->at(0);
  return tensor.shape().rank() == 0 ? tensor : ops::reshape(tensor, Shape());
}

void check_call(std::string_view what, Location where, FunctionRef<void()> check) {
  try {
    check();
  } catch (Error& error) {
    error.add_context(cat(what, " at ", where.to_string()));
    throw;
  }
}

DType wider_dtype(DType a, DType b) {
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kInt64, DType::kInt32,
                            DType::kUInt8, DType::kBool}) {
    if (a == dtype || b == dtype) return dtype;
  }
  return a;
}

Operand as_vector(const Operand& scalar) {
  // Compilers disagree on whether a bare `{scalar}` is a list or a copy.
  const std::initializer_list<Operand> items = {scalar};
  Operand vector(items, scalar.location());
  return vector;
}

Operand as_dtype(const Operand& operand, DType dtype) {
  return dtype_of(operand) == dtype ? operand : ops::cast(operand, dtype);
}

}  // namespace kiln
