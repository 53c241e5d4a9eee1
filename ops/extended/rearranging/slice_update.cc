// Replacing a slice of a tensor (TensorStridedSliceUpdate) or of a variable (StridedSliceAssign).
// Like StridedSlice, they read their indices as they run.
#include <algorithm>
#include <array>
#include <cstring>

#include "kiln/ops/array.h"
#include "kiln/ops/rearranging.h"
#include "ops/array/selection.h"
#include "ops/array/shape_rules.h"
#include "ops/array/strided_copy.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/index_view.h"
#include "ops/common/unbroadcast.h"
#include "ops/state/state_ops.h"

namespace kiln {
namespace {

constexpr int kUpdateValue = 4;
constexpr std::array kSliceMasks = {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask",
                                    "shrink_axis_mask"};

void infer_slice_update(InferContext& context) {
  std::int64_t length = kAny;
  for (int i = 1; i < kUpdateValue; ++i) {
    length = merge_dims(length, vector_length(context, i, "the indices"),
                        "the lengths of the index vectors");
  }
  require(length <= IndexList::kCapacity, "a slice can have at most ", IndexList::kCapacity,
          " indices, but has ", length);
  if (context.op().name != "ResourceStridedSliceAssign") {
    context.add_output(context.dtype(0), context.shape(0));
  }
}

// The elements of `value`, repeated to fill a slice of shape `slice`, on the axes of `target`. The
// two differ only in axes of size 1.
Grid broadcast_grid(const Shape& value, const Shape& slice, const Grid& target) {
  std::array<std::int64_t, kMaxRank> sizes{};
  sizes.fill(1);
  int axis = target.rank();
  for (int back = 1; back <= std::max(value.rank(), slice.rank()); ++back) {
    const std::int64_t has = back <= value.rank() ? value[-back] : 1;
    const std::int64_t wanted = back <= slice.rank() ? slice[-back] : 1;
    require(has == wanted || has == 1, "the value of shape ", value,
            " cannot be broadcast to the slice's shape ", slice);
    if (wanted == 1) continue;
    --axis;
    while (target.size(axis) == 1) --axis;
    sizes[axis] = has;
  }
  Grid source(std::span(sizes.data(), target.rank()));
  for (axis = 0; axis < target.rank(); ++axis) {
    if (sizes[axis] == 1) source.narrow(axis, 0, target.size(axis), 0);
  }
  return source;
}

Kernel prepare_slice_update(PrepareContext& context) {
  const bool is_variable = context.op().inputs[0].use == Param::Use::kUpdated;
  if (!is_variable) context.allow_in_place(0, 0);
  return [is_variable, shape = context.shape(0), value = context.shape(kUpdateValue),
          dtype = context.dtype(0), index = context.dtype(1),
          length = static_cast<int>(context.shape(1)[0]),
          masks = SliceMasks::from(context.attrs())](RunContext& run) {
    std::array<IndexList, 3> lists;
    for (int list = 0; list < 3; ++list) {
      const IndexView given(index, run.input(1 + list));
      lists[list].size = length;
      for (int i = 0; i < length; ++i) lists[list].items[i] = given[i];
    }
    const Selection selection = select_strided(shape, lists[0], lists[1], lists[2], masks);
    const Grid target = selection.grid_of(shape);
    std::byte* result = is_variable ? run.variable(0) : run.output(0);
    if (!is_variable && result != run.input(0)) {
      std::memcpy(result, run.input(0), byte_size(dtype, shape));
    }
    if (target.empty()) return;
    const StridedCopy copy(dtype, broadcast_grid(value, selection.shape, target), target);
    copy(run, run.input(kUpdateValue), result);
  };
}

void slice_update_gradient(GradientContext& context) {
  Attrs masks;
  for (const char* name : kSliceMasks) masks.set(name, context.attrs().get_int(name));
  OperandList inputs = {context.grad(), context.input(1), context.input(2), context.input(3)};
  const Output& value = context.input(kUpdateValue);
  if (context.needs(kUpdateValue)) {
    context.set(kUpdateValue, unbroadcast(add_tensor("StridedSlice", inputs, masks), value));
  }
  if (!context.needs(0)) return;
  inputs.push_back(ops::zeros_like(value));
  context.set(0, add_tensor("TensorStridedSliceUpdate", inputs, masks));
}

Attrs slice_update_attrs(const ops::StridedSliceOptions& options) {
  return {{"begin_mask", options.begin_mask},
          {"end_mask", options.end_mask},
          {"ellipsis_mask", options.ellipsis_mask},
          {"new_axis_mask", options.new_axis_mask},
          {"shrink_axis_mask", options.shrink_axis_mask}};
}

}  // namespace

void register_slice_update_op(OpRegistry& registry) {
  const Param tensor = input("T", kByteCopyable);
  const Param index = input("Index", kIndices);
  registry.add({.name = "TensorStridedSliceUpdate",
                .inputs = {tensor, index, index, index, tensor},
                .attrs = {kSliceMasks.begin(), kSliceMasks.end()},
                .defaults = slice_update_attrs({}),
                .infer = infer_slice_update,
                .prepare = prepare_slice_update,
                .gradient = slice_update_gradient});
  for (const bool is_resource : {false, true}) {
    registry.add({.name = is_resource ? "ResourceStridedSliceAssign" : "StridedSliceAssign",
                  .inputs = {tensor.updated(), index, index, index, tensor},
                  .attrs = {kSliceMasks.begin(), kSliceMasks.end()},
                  .defaults = slice_update_attrs({}),
                  .traits = {.returns_variable = !is_resource},
                  .infer = infer_slice_update,
                  .prepare = prepare_slice_update,
                  .gradient = kNoGradient});
  }
}

namespace ops {

Output tensor_strided_slice_update(const Operand& input, const Operand& begin, const Operand& end,
                                   const Operand& strides, const Operand& value,
                                   const StridedSliceOptions& options, Location where) {
  return add_tensor("TensorStridedSliceUpdate", {input, begin, end, strides, value},
                    slice_update_attrs(options), options.name, where);
}

Output strided_slice_assign(const Variable& variable, const Operand& begin, const Operand& end,
                            const Operand& strides, const Operand& value,
                            const StridedSliceOptions& options, Location where) {
  return add_variable_update("StridedSliceAssign", "ResourceStridedSliceAssign",
                             {variable, begin, end, strides, value}, slice_update_attrs(options),
                             options.name, where);
}

}  // namespace ops
}  // namespace kiln
