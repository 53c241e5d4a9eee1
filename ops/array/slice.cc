// Slice, StridedSlice and StridedSliceGrad. Their indices are ordinary inputs: where they are not
// constants, the kernel reads them as it runs, so that x[i] in a loop is planned once.
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/row_loops.h"
#include "ops/array/selection.h"
#include "ops/array/shape_rules.h"
#include "ops/array/simplify.h"
#include "ops/array/strided_copy.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/index_view.h"
#include "ops/common/part_sum.h"
#include "runtime/plan/rewriter.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// Inputs 1 and 2 of a Slice, or 1 to 3 of the strided ops, and how to apply them to a shape.
class Slicer {
 public:
  Slicer(const OpContext& context, const Shape& input)
      : input_(input), dtype_(context.dtype(1)), strided_(context.op().name != "Slice") {
    if (strided_) masks_ = SliceMasks::from(context.attrs());
    for (int i = 1; i <= lists(); ++i) {
      length_ = merge_dims(length_, vector_length(context, i, "the indices"),
                           "the lengths of the index vectors");
    }
    require(length_ <= IndexList::kCapacity, "a slice can have at most ", IndexList::kCapacity,
            " indices, but has ", length_);
    if (strided_) return;
    if (!input_.has_rank()) input_ = shape_of_rank(length_);
    if (length_ == kAny && input_.has_rank()) length_ = input_.rank();
  }

  const Shape& input() const { return input_; }

  // As much as is known before the run.
  Selection select(const OpContext& context) const {
    if (length_ == kAny || !input_.has_rank()) {
      return {.shape = Shape::unknown(), .is_known = false};
    }
    return select([&](int index, IndexList& list) {
      const PartialInts known = context.partial_ints(index).value_or(PartialInts());
      std::ranges::copy(known, list.items.begin());
    });
  }

  Selection select(const RunContext& run) const {
    return select([&](int index, IndexList& list) {
      const IndexView values(dtype_, run.input(index));
      for (int i = 0; i < list.size; ++i) list.items[i] = values[i];
    });
  }

 private:
  int lists() const { return strided_ ? 3 : 2; }

  Selection select(FunctionRef<void(int, IndexList&)> read) const {
    std::array<IndexList, 3> given;
    for (int i = 0; i < lists(); ++i) {
      given[i].size = static_cast<int>(length_);
      read(i + 1, given[i]);
    }
    return strided_ ? select_strided(input_, given[0], given[1], given[2], masks_)
                    : select_block(input_, given[0], given[1]);
  }

  Shape input_;
  DType dtype_;
  bool strided_;
  SliceMasks masks_;
  std::int64_t length_ = kAny;
};

// The result's elements, if it is a known part of a shape.
std::optional<PartialInts> sliced_ints(const OpContext& context, const Selection& selection) {
  const std::optional<PartialInts> source = shape_ints(context, 0);
  if (!source || !selection.is_known || context.shape(0).rank() != 1) return std::nullopt;
  const Cut& cut = selection.cuts[0];
  PartialInts part;
  for (std::int64_t i = 0; i < cut.count; ++i) {
    part.push_back((*source)[cut.begin + (i * cut.step)]);
  }
  return part;
}

void infer_slice(InferContext& context) {
  const Selection selection = Slicer(context, context.shape(0)).select(context);
  add_output_with_ints(context, context.dtype(0), selection.shape, sliced_ints(context, selection));
}

Kernel prepare_slice(PrepareContext& context) {
  const Slicer slicer(context, context.shape(0));
  if (const Selection planned = slicer.select(context); planned.is_known) {
    return CopyList(context).extract(0, planned.grid_of(slicer.input())).kernel();
  }
  return [slicer, dtype = context.dtype(0),
          placed = context.output_shape(0).is_fully_defined()](RunContext& run) {
    const Selection selection = slicer.select(run);
    if (!placed) run.allocate_output(0, selection.shape);
    const Grid source = selection.grid_of(slicer.input());
    StridedCopy(dtype, source, source.dense())(run, run.input(0), run.output(0));
  };
}

// A strided slice that keeps the shape changes nothing, unless it goes backwards.
void simplify_strided_slice(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Tensor* strides = rewriter.fixed_constant(instr.inputs[3]);
  if (strides == nullptr) return;
  if (std::ranges::any_of(to_ints(*strides), [](std::int64_t stride) { return stride < 0; }))
    return;
  drop_if_shape_is_kept(rewriter, instr);
}

// TensorFlow's gradient is a Pad. Here that would be planned again whenever `begin` changes.
void slice_gradient(GradientContext& context) {
  const Output& begin = context.input(1);
  const Output end = begin + shape_as(context.output(), begin.dtype());
  context.set(0, add_tensor("StridedSliceGrad", {shape_as(context.input(0), begin.dtype()), begin,
                                                 end, ops::ones_like(begin), context.grad()}));
}

Attrs masks_of(const Attrs& attrs) {
  Attrs masks;
  for (const Attr& attr : attrs) {
    if (attr.name.ends_with("_mask")) masks.set(attr.name, attr.value);
  }
  return masks;
}

void strided_slice_gradient(GradientContext& context) {
  const Output& begin = context.input(1);
  context.set(0, add_tensor("StridedSliceGrad",
                            {shape_as(context.input(0), begin.dtype()), begin, context.input(2),
                             context.input(3), context.grad()},
                            masks_of(context.attrs())));
}

void check_gradient_shape(const Shape& gradient, const Selection& selection) {
  require(gradient.is_compatible_with(selection.shape), "the gradient has shape ", gradient,
          ", but the slice has shape ", selection.shape);
}

void infer_strided_slice_grad(InferContext& context) {
  vector_length(context, 0, "the shape");
  const Shape shape = context.shape_from(0);
  check_gradient_shape(context.shape(4), Slicer(context, shape).select(context));
  context.add_output(context.dtype(4), shape);
}

Kernel prepare_strided_slice_grad(PrepareContext& context) {
  const Slicer slicer(context, context.output_shape(0));
  if (const Selection planned = slicer.select(context); planned.is_known) {
    const Grid target = planned.grid_of(slicer.input());
    CopyList copies(context);
    if (planned.shape.num_elements() != slicer.input().num_elements()) {
      copies.fill(CopyList::kZero, Grid(slicer.input()));
    }
    return copies.copy(4, target.dense(), target).kernel();
  }
  return [slicer, dtype = context.dtype(4), gradient = context.shape(4)](RunContext& run) {
    const Selection selection = slicer.select(run);
    check_gradient_shape(gradient, selection);
    fill_grid(run, dtype, kZeroElement, Grid(slicer.input()), run.output(0));
    const Grid target = selection.grid_of(slicer.input());
    StridedCopy(dtype, target.dense(), target)(run, run.input(4), run.output(0));
  };
}

// The inputs are StridedSliceGrad's, with the sum in place of its shape. The slice is added up in
// scratch memory, where its elements lie together.
Kernel prepare_add_to_slice(PrepareContext& context) {
  const DType dtype = context.dtype(0);
  const Shape& part = context.shape(4);
  return prepare_part_sum(
      context,
      [dtype, part, slicer = Slicer(context, context.shape(0)), add = row_adder(dtype),
       block = context.reserve_scratch(byte_size(dtype, part))](RunContext& run, std::byte* sum) {
        const Selection selection = slicer.select(run);
        check_gradient_shape(part, selection);
        const Grid place = selection.grid_of(slicer.input());
        StridedCopy(dtype, place, place.dense())(run, sum, run.scratch(block));
        add(run.input(4), run.scratch(block), part.num_elements());
        StridedCopy(dtype, place.dense(), place)(run, run.scratch(block), sum);
      });
}

void strided_slice_grad_gradient(GradientContext& context) {
  if (!context.needs(4)) return;
  context.set(4, add_tensor("StridedSlice",
                            {context.grad(), context.input(1), context.input(2), context.input(3)},
                            masks_of(context.attrs())));
}

Attrs mask_attrs(const ops::StridedSliceOptions& options) {
  return {{"begin_mask", options.begin_mask},
          {"end_mask", options.end_mask},
          {"ellipsis_mask", options.ellipsis_mask},
          {"new_axis_mask", options.new_axis_mask},
          {"shrink_axis_mask", options.shrink_axis_mask}};
}

}  // namespace

void register_slice_ops(OpRegistry& registry) {
  const Param index = input("Index", kIndices);
  const std::vector<const char*> masks = {"begin_mask", "end_mask", "ellipsis_mask",
                                          "new_axis_mask", "shrink_axis_mask"};
  registry.add({.name = "Slice",
                .inputs = {input("T", kByteCopyable), index, index},
                .infer = infer_slice,
                .prepare = prepare_slice,
                .cost = cost_per_output_element<1>,
                .gradient = slice_gradient,
                .rewrites = {.simplify = drop_if_shape_is_kept}});
  registry.add({.name = "StridedSlice",
                .inputs = {input("T", kByteCopyable), index, index, index},
                .attrs = masks,
                .defaults = mask_attrs({}),
                .infer = infer_slice,
                .prepare = prepare_slice,
                .cost = cost_per_output_element<1>,
                .gradient = strided_slice_gradient,
                .rewrites = {.simplify = simplify_strided_slice}});
  registry.add({.name = "StridedSliceGrad",
                .inputs = {index.at_plan_time(), index, index, index, input("T", kByteCopyable)},
                .attrs = masks,
                .defaults = mask_attrs({}),
                .infer = infer_strided_slice_grad,
                .prepare = prepare_strided_slice_grad,
                .gradient = strided_slice_grad_gradient});
  const Param term = input("T", kPartSumDTypes);
  add_part_sum_op(registry, {.name = "_AddToSlice",
                             .inputs = {term, index, index, index, term},
                             .prepare = prepare_add_to_slice});
}

namespace ops {

Output slice(const Operand& input, const Operand& begin, const Operand& size,
             const OpOptions& options, Location where) {
  return add_tensor("Slice", {input, begin, size}, {}, options.name, where);
}

Output strided_slice(const Operand& input, const Operand& begin, const Operand& end,
                     const Operand& strides, const StridedSliceOptions& options, Location where) {
  if (strides.has_value()) {
    return add_tensor("StridedSlice", {input, begin, end, strides}, mask_attrs(options),
                      options.name, where);
  }
  const Composite composite("strided_slice", {input, begin, end}, where);
  const Shape shape = shape_of(begin);
  const Operand steps = shape.is_fully_defined()
                            ? Operand(std::vector<std::int32_t>(shape.num_elements(), 1))
                            : Operand(ones_like(begin));
  return strided_slice(input, begin, end, steps, options);
}

}  // namespace ops
}  // namespace kiln
