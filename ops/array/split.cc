// Cutting a tensor into pieces along an axis: Split, SplitV and Unpack.
#include "kiln/ops/array.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

// Copies consecutive ranges of the axis to the outputs, whose shapes give the ranges' lengths.
Kernel prepare_pieces(PrepareContext& context, int input, std::int64_t given_axis) {
  const Shape& shape = context.shape(input);
  if (shape.num_elements() == 0) return {};
  const Shape whole = around_axis(shape, normalize_axis(given_axis, shape.rank()));
  CopyList copies(context);
  std::int64_t start = 0;
  for (int i = 0; i < context.output_count(); ++i) {
    const std::int64_t size = context.output_shape(i).num_elements() / (whole[0] * whole[2]);
    copies.extract(input, Grid(whole).narrow(1, start, size), i);
    start += size;
  }
  return copies.kernel();
}

template <int kInput, int kAxis>
Kernel prepare_split(PrepareContext& context) {
  return prepare_pieces(context, kInput, planned_int(context, kAxis));
}

Kernel prepare_unpack(PrepareContext& context) {
  return prepare_pieces(context, 0, context.attrs().get_int("axis"));
}

// The axis that input `axis_input` names in input `input`, or -1 if that is not known yet.
int split_axis(const OpContext& context, int input, int axis_input) {
  const Shape& shape = context.shape(input);
  require_min_rank(shape, 1, "the tensor to split");
  const std::optional<std::int64_t> axis = context.int_scalar(axis_input);
  return axis && shape.has_rank() ? normalize_axis(*axis, shape.rank()) : -1;
}

void add_pieces(InferContext& context, int input, int axis,
                const std::vector<std::int64_t>& sizes) {
  Shape shape = context.shape(input);
  if (axis < 0 && shape.has_rank()) shape = Shape::of_rank(shape.rank());
  for (const std::int64_t size : sizes) {
    if (axis >= 0) shape.set(axis, size);
    context.add_output(context.dtype(input), shape);
  }
}

void infer_split(InferContext& context) {
  const int count = output_count_attr(context, "num_split", 1);
  const int axis = split_axis(context, 1, 0);
  const std::int64_t total = axis < 0 ? kAny : context.shape(1)[axis];
  require(total == kAny || total % count == 0, "axis ", axis, " of shape ", context.shape(1),
          " cannot be split into ", count, " equal pieces");
  add_pieces(context, 1, axis,
             std::vector<std::int64_t>(count, total == kAny ? kAny : total / count));
}

// The sizes that SplitV is given, as far as they are known, with a -1 worked out from `total`.
std::vector<std::int64_t> piece_sizes(const OpContext& context, int count, std::int64_t total) {
  merge_dims(vector_length(context, 1, "the sizes"), count, "the numbers of sizes and of pieces");
  const PartialInts given = context.partial_ints(1).value_or(PartialInts(count));
  std::vector<std::int64_t> sizes;
  int open = -1;
  std::int64_t sum = 0;
  for (const std::optional<std::int64_t>& size : given) {
    if (size == -1) {
      require(open < 0, "only one of the sizes may be -1");
      open = static_cast<int>(sizes.size());
    } else {
      require(size.value_or(0) >= 0, "a size must not be negative, but is ", size.value_or(0));
      sum = add_dims(sum, size.value_or(kAny));
    }
    sizes.push_back(size.value_or(kAny));
  }
  if (sum == kAny || total == kAny) return sizes;
  require(open < 0 ? sum == total : sum <= total, "the sizes ", sizes, " do not add up to ", total,
          ", the size along the axis");
  if (open >= 0) sizes[open] = total - sum;
  return sizes;
}

void infer_split_v(InferContext& context) {
  const int count = output_count_attr(context, "num_split", 1);
  const int axis = split_axis(context, 0, 2);
  const std::int64_t total = axis < 0 ? kAny : context.shape(0)[axis];
  add_pieces(context, 0, axis, piece_sizes(context, count, total));
}

void infer_unpack(InferContext& context) {
  const int count = output_count_attr(context, "num", 0);
  Shape shape = context.shape(0);
  if (shape.has_rank()) {
    const int axis = normalize_axis(context.attrs().get_int("axis"), shape.rank());
    merge_dims(shape[axis], count, "the size along the axis and the number of pieces");
    shape = with_dim_removed(shape, axis);
  }
  const std::optional<PartialInts> elements = shape_ints(context, 0);
  for (int i = 0; i < count; ++i) {
    if (elements) {
      context.add_ints_output(context.dtype(0), shape, {(*elements)[i]});
    } else {
      context.add_output(context.dtype(0), shape);
    }
  }
}

std::vector<Output> all_gradients(GradientContext& context) {
  std::vector<Output> gradients;
  gradients.reserve(context.output_count());
  for (int i = 0; i < context.output_count(); ++i) gradients.push_back(context.grad(i));
  return gradients;
}

template <int kInput, int kAxis>
void split_gradient(GradientContext& context) {
  context.set(kInput, ops::concat(all_gradients(context), context.input(kAxis)));
}

void unpack_gradient(GradientContext& context) {
  context.set(0, ops::stack(all_gradients(context), {.axis = context.attrs().get_int("axis")}));
}

std::int64_t unstacked_count(const Shape& shape, const ops::UnstackOptions& options) {
  if (options.num) return *options.num;
  const std::int64_t size =
      shape.has_rank() ? shape[normalize_axis(options.axis, shape.rank())] : kAny;
  require(size != kAny, "Cannot infer num from shape ", shape, "; give the option `num`");
  return size;
}

std::int64_t split_count(const Operand& num_or_size_splits) {
  const Shape shape = shape_of(num_or_size_splits);
  if (shape.rank() == 1 && shape[0] != kAny) return shape[0];
  require(shape.rank() == 0, "the sizes must be a vector of known length, but have shape ", shape);
  const auto count = constant_ints(num_or_size_splits);
  if (!count) fail("the number of pieces must be a constant integer");
  return count->at(0);
}

}  // namespace

void register_split_ops(OpRegistry& registry) {
  registry.add({.name = "Split",
                .inputs = {kPlanInt32, input("T", kByteCopyable)},
                .attrs = {"num_split"},
                .infer = infer_split,
                .prepare = prepare_split<1, 0>,
                .gradient = split_gradient<1, 0>});
  registry.add({.name = "SplitV",
                .inputs = {input("T", kByteCopyable), plan_ints("Tlen"), kPlanInt32},
                .attrs = {"num_split"},
                .infer = infer_split_v,
                .prepare = prepare_split<0, 2>,
                .gradient = split_gradient<0, 2>});
  registry.add({.name = "Unpack",
                .inputs = {input("T", kByteCopyable)},
                .attrs = {"axis", "num"},
                .defaults = {{"axis", 0}},
                .infer = infer_unpack,
                .prepare = prepare_unpack,
                .gradient = unpack_gradient});
}

namespace ops {

std::vector<Output> unstack(const Operand& value, const UnstackOptions& options, Location where) {
  const Composite composite("unstack", {value}, where);
  Attrs attrs = {{"axis", options.axis}};
  check_call("unstack", where,
             [&] { attrs.set("num", unstacked_count(shape_of(value), options)); });
  return add_op("Unpack", {value}, attrs, name_or(options.name, "unstack"), where).outputs();
}

std::vector<Output> split(const Operand& value, const Operand& num_or_size_splits,
                          const SplitOptions& options, Location where) {
  const Composite composite("split", {value, num_or_size_splits, options.axis}, where);
  const std::string name = name_or(options.name, "split");
  Attrs attrs;
  check_call("split", where, [&] { attrs.set("num_split", split_count(num_or_size_splits)); });
  if (shape_of(num_or_size_splits).rank() == 0) {
    return add_op("Split", {options.axis, value}, attrs, name, where).outputs();
  }
  return add_op("SplitV", {value, num_or_size_splits, options.axis}, attrs, name, where).outputs();
}

}  // namespace ops
}  // namespace kiln
