// Pad, PadV2, MirrorPad and MirrorPadGrad.
//
// With two elements of padding in front, [1 2 3] becomes [0 0 1 2 3] under Pad. Under MirrorPad it
// becomes [3 2 1 2 3] for REFLECT, and [2 1 1 2 3] for SYMMETRIC. MirrorPadGrad adds each mirrored
// element back onto its source.
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/margin.h"
#include "ops/array/operands.h"
#include "ops/array/row_loops.h"
#include "ops/array/shape_rules.h"
#include "ops/array/simplify.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

// The shape of input 0, with the rank that the paddings in input 1 imply.
Shape shape_to_pad(const OpContext& context) {
  const Shape& input = context.shape(0);
  const Shape expected = {input.has_rank() ? input.rank() : kAny, 2};
  require(context.shape(1).is_compatible_with(expected), "the paddings of a tensor of shape ",
          input, " must have shape ", expected, ", but have ", context.shape(1));
  return input.has_rank() ? input : shape_of_rank(context.shape(1)[0]);
}

// Adds the output whose sizes are `resize(size, margin)`.
void add_resized_output(InferContext& context,
                        FunctionRef<std::int64_t(std::int64_t, Margin)> resize) {
  Shape shape = shape_to_pad(context);
  const bool known = context.value(1) != nullptr;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape.set(axis, known ? resize(shape[axis], margin_of(context, 1, axis)) : kAny);
  }
  context.add_output(context.dtype(0), shape);
}

void infer_pad(InferContext& context) {
  if (context.input_count() == 3) with_rank(context.shape(2), 0, "the constant value");
  add_resized_output(context, [](std::int64_t size, Margin margin) { return margin.around(size); });
}

// Where the input lies in the output.
Grid interior_of(const PrepareContext& context) {
  Grid interior(context.output_shape(0));
  for (int axis = 0; axis < interior.rank(); ++axis) {
    interior.narrow(axis, margin_of(context, 1, axis).before, context.shape(0)[axis]);
  }
  return interior;
}

Kernel prepare_pad(PrepareContext& context) {
  const int value = context.input_count() == 3 ? 2 : CopyList::kZero;
  CopyList copies(context);
  // Each axis in turn takes its two borders off what is left, so nothing is written twice.
  Grid rest(context.output_shape(0));
  for (int axis = 0; axis < rest.rank(); ++axis) {
    const Margin margin = margin_of(context, 1, axis);
    const std::int64_t size = context.shape(0)[axis];
    copies.fill(value, Grid(rest).narrow(axis, 0, margin.before));
    copies.fill(value, Grid(rest).narrow(axis, margin.before + size, margin.after));
    rest.narrow(axis, margin.before, size);
  }
  return copies.copy(0, rest.dense(), rest).kernel();
}

void pad_gradient(GradientContext& context) {
  const Output& input = context.input(0);
  const Output& paddings = context.input(1);
  if (context.needs(0)) {
    context.set(0,
                ops::slice(context.grad(), paddings[{kAll, 0}], shape_as(input, paddings.dtype())));
  }
  if (context.input_count() == 3 && context.needs(2)) {
    const Output interior = ops::pad(ops::ones_like(input, {.dtype = DType::kBool}), paddings);
    context.set(2, ops::reduce_sum(ops::where(interior, 0, context.grad())));
  }
}

// How far from the edge the mirror image starts: REFLECT does not repeat the edge.
std::int64_t mirror_gap(const OpContext& context) {
  return choice_attr(context.attrs(), "mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT" ? 1 : 0;
}

void check_mirror(std::int64_t size, Margin margin, std::int64_t gap) {
  const std::int64_t widest = std::max(margin.before, margin.after);
  require(size == kAny || widest == 0 || widest <= size - gap, "a padding of ", widest,
          " is too wide to mirror a dimension of size ", size);
}

void infer_mirror_pad(InferContext& context) {
  const std::int64_t gap = mirror_gap(context);
  add_resized_output(context, [gap](std::int64_t size, Margin margin) {
    check_mirror(size, margin, gap);
    return margin.around(size);
  });
}

Kernel prepare_mirror_pad(PrepareContext& context) {
  const std::int64_t gap = mirror_gap(context);
  Grid written = interior_of(context);
  CopyList copies(context);
  copies.copy(0, written.dense(), written);
  // Each axis mirrors all that is written so far, which takes care of the corners.
  for (int axis = written.rank() - 1; axis >= 0 && !written.empty(); --axis) {
    const auto [before, after] = margin_of(context, 1, axis);
    const std::int64_t size = written.size(axis);
    copies.copy(CopyList::kOutput, Grid(written).narrow(axis, gap, before).reverse(axis),
                Grid(written).narrow(axis, -before, before));
    copies.copy(CopyList::kOutput, Grid(written).narrow(axis, size - 1 - gap, after, -1),
                Grid(written).narrow(axis, size, after));
    written.narrow(axis, -before, before + size + after);
  }
  return copies.kernel();
}

void infer_mirror_pad_grad(InferContext& context) {
  const std::int64_t gap = mirror_gap(context);
  add_resized_output(context, [gap](std::int64_t padded, Margin margin) {
    const std::int64_t size = margin.within(padded);
    check_mirror(size, margin, gap);
    return size;
  });
}

// Where each run of elements in a mirror-padded tensor came from.
struct MirrorSources {
  struct Axis {
    std::int64_t size;
    std::int64_t padded;
    std::int64_t before;
  };

  std::vector<Axis> axes;  // Up to the last one that is padded, the innermost first.
  std::int64_t run_length = 1;
  std::int64_t gap = 0;

  explicit MirrorSources(const PrepareContext& context) : gap(mirror_gap(context)) {
    for (int axis = context.shape(0).rank() - 1; axis >= 0; --axis) {
      const Axis next = {.size = context.output_shape(0)[axis],
                         .padded = context.shape(0)[axis],
                         .before = margin_of(context, 1, axis).before};
      if (axes.empty() && next.size == next.padded) {
        run_length *= next.size;
      } else {
        axes.push_back(next);
      }
    }
  }

  std::int64_t start_of(std::int64_t run) const {
    std::int64_t start = 0;
    std::int64_t stride = run_length;
    for (const Axis& axis : axes) {
      std::int64_t index = (run % axis.padded) - axis.before;
      if (index < 0) index = gap - 1 - index;
      if (index >= axis.size) index = (2 * axis.size) - 1 - gap - index;
      start += index * stride;
      stride *= axis.size;
      run /= axis.padded;
    }
    return start;
  }
};

Kernel prepare_mirror_pad_grad(PrepareContext& context) {
  const std::int64_t count = context.output_shape(0).num_elements();
  if (count == 0) return {};
  return [sources = MirrorSources(context), padded = context.shape(0).num_elements(),
          add = row_adder(context.dtype(0)), element = size_of(context.dtype(0)),
          count](RunContext& run) {
    std::fill_n(run.output(0), count * element, std::byte{0});
    const std::int64_t length = sources.run_length;
    for (std::int64_t i = 0; i * length < padded; ++i) {
      add(run.input(0) + (i * length * element), run.output(0) + (sources.start_of(i) * element),
          length);
    }
  };
}

void mirror_gradient(GradientContext& context) {
  const char* type = context.op().type() == "MirrorPad" ? "MirrorPadGrad" : "MirrorPad";
  context.set(0, add_tensor(type, {context.grad(), context.input(1)},
                            {{"mode", context.attrs().get_string("mode")}}));
}

}  // namespace

void register_pad_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const std::vector<Param>& inputs,
                       const std::vector<const char*>& attrs, InferFn infer, PrepareFn prepare,
                       GradientRule gradient) {
    registry.add({.name = name,
                  .inputs = inputs,
                  .attrs = attrs,
                  .infer = infer,
                  .prepare = prepare,
                  .gradient = gradient,
                  .rewrites = {.simplify = drop_if_shape_is_kept}});
  };
  const Param paddings = plan_ints("Tpaddings");
  add("Pad", {input("T", kByteCopyable), paddings}, {}, infer_pad, prepare_pad, pad_gradient);
  add("PadV2", {input("T", kByteCopyable), paddings, input("T", kByteCopyable)}, {}, infer_pad,
      prepare_pad, pad_gradient);
  add("MirrorPad", {input("T", kByteCopyable), paddings}, {"mode"}, infer_mirror_pad,
      prepare_mirror_pad, mirror_gradient);
  add("MirrorPadGrad", {input("T", kNumbers | kComplexes), paddings}, {"mode"},
      infer_mirror_pad_grad, prepare_mirror_pad_grad, mirror_gradient);
}

namespace ops {

Output pad(const Operand& tensor, const Operand& paddings, const PadOptions& options,
           Location where) {
  const Operand& value = options.constant_values;
  if (options.mode == PadMode::kConstant) {
    return value.has_value()
               ? add_tensor("PadV2", {tensor, paddings, value}, {}, options.name, where)
               : add_tensor("Pad", {tensor, paddings}, {}, options.name, where);
  }
  const Composite composite("pad", {tensor, paddings}, where);
  check_call("pad", where, [&] {
    require(!value.has_value(), "constant_values is only for PadMode::kConstant");
  });
  const char* mode = options.mode == PadMode::kReflect ? "REFLECT" : "SYMMETRIC";
  return add_tensor("MirrorPad", {tensor, paddings}, {{"mode", mode}}, options.name);
}

}  // namespace ops
}  // namespace kiln
