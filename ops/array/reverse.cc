// ReverseV2, its older spelling Reverse, and ReverseSequence.
#include "kiln/ops/array.h"
#include "ops/array/copy_list.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/array/strided_copy.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/index_view.h"

namespace kiln {
namespace {

// Bit i is set if axis i is reversed. The input's rank and the axes are known.
std::uint32_t reversed_axes(const OpContext& context) {
  const int rank = context.shape(0).rank();
  std::uint32_t axes = 0;
  if (context.dtype(1) == DType::kBool) {
    const Values<bool> flags = context.value(1)->values<bool>();
    for (int axis = 0; axis < rank; ++axis) axes |= flags[axis] ? 1U << axis : 0;
    return axes;
  }
  for (const std::int64_t given : planned_ints(context, 1)) {
    const int axis = normalize_axis(given, rank);
    require((axes >> axis & 1U) == 0, "axis ", axis, " is named more than once");
    axes |= 1U << axis;
  }
  return axes;
}

void infer_reverse(InferContext& context) {
  const Shape& shape = context.shape(0);
  const std::int64_t length = vector_length(context, 1, "the axes");
  if (shape.has_rank()) {
    if (context.dtype(1) == DType::kBool) {
      merge_dims(length, shape.rank(), "the number of flags and the rank");
    }
    if (context.value(1) != nullptr) reversed_axes(context);
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_reverse(PrepareContext& context) {
  const std::uint32_t axes = reversed_axes(context);
  Grid source(context.shape(0));
  for (int axis = 0; axis < source.rank(); ++axis) {
    if ((axes >> axis & 1U) != 0) source.reverse(axis);
  }
  return CopyList(context).extract(0, source).kernel();
}

struct SequenceAxes {
  int batch;
  int sequence;
};

SequenceAxes sequence_axes(const OpContext& context) {
  const int rank = context.shape(0).rank();
  const SequenceAxes axes = {.batch = normalize_axis(context.attrs().get_int("batch_dim"), rank),
                             .sequence = normalize_axis(context.attrs().get_int("seq_dim"), rank)};
  require(axes.batch != axes.sequence, "the batch and the sequence are both along axis ",
          axes.batch);
  return axes;
}

void infer_reverse_sequence(InferContext& context) {
  Shape shape = context.shape(0);
  const std::int64_t count = vector_length(context, 1, "the lengths");
  if (shape.has_rank()) {
    const int axis = sequence_axes(context).batch;
    shape.set(axis, merge_dims(shape[axis], count, "the batch size and the number of lengths"));
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_reverse_sequence(PrepareContext& context) {
  return [axes = sequence_axes(context), whole = Grid(context.shape(0)), dtype = context.dtype(0),
          length_dtype = context.dtype(1)](RunContext& run) {
    const IndexView lengths(length_dtype, run.input(1));
    const std::int64_t size = whole.size(axes.sequence);
    for (std::int64_t item = 0; item < whole.size(axes.batch); ++item) {
      const std::int64_t length = lengths[item];
      require(length >= 0 && length <= size, "seq_lengths[", item, "] = ", length,
              " is not in [0, ", size, "]");
      const Grid sequence = Grid(whole).narrow(axes.batch, item, 1);
      const Grid head = Grid(sequence).narrow(axes.sequence, 0, length);
      const Grid tail = Grid(sequence).narrow(axes.sequence, length, size - length);
      StridedCopy(dtype, Grid(head).reverse(axes.sequence), head)(run, run.input(0), run.output(0));
      StridedCopy(dtype, tail, tail)(run, run.input(0), run.output(0));
    }
  };
}

// Each of these ops is its own inverse.
void reverse_gradient(GradientContext& context) {
  context.set(0,
              add_tensor(context.op().type(), {context.grad(), context.input(1)}, context.attrs()));
}

}  // namespace

void register_reverse_ops(OpRegistry& registry) {
  registry.add({.name = "ReverseV2",
                .inputs = {input("T", kByteCopyable), plan_ints("Tidx")},
                .infer = infer_reverse,
                .prepare = prepare_reverse,
                .gradient = reverse_gradient});
  registry.add({.name = "Reverse",
                .inputs = {input("T", kByteCopyable), input(DType::kBool).at_plan_time()},
                .infer = infer_reverse,
                .prepare = prepare_reverse,
                .gradient = reverse_gradient});
  registry.add({.name = "ReverseSequence",
                .inputs = {input("T", kByteCopyable), input("Tlen", kIndices)},
                .attrs = {"batch_dim", "seq_dim"},
                .defaults = {{"batch_dim", 0}},
                .infer = infer_reverse_sequence,
                .prepare = prepare_reverse_sequence,
                .gradient = reverse_gradient});
}

namespace ops {

Output reverse(const Operand& tensor, const Operand& axis, const OpOptions& options,
               Location where) {
  const Operand axes = shape_of(axis).rank() == 0 ? as_vector(axis) : axis;
  return add_tensor("ReverseV2", {tensor, axes}, {}, options.name, where);
}

Output reverse_sequence(const Operand& input, const Operand& seq_lengths, std::int64_t seq_axis,
                        const ReverseSequenceOptions& options, Location where) {
  // TensorFlow takes no negative axis here, so the node gets none if that can be helped.
  const Shape shape = shape_of(input);
  const auto from_front = [&](std::int64_t axis) {
    return axis < 0 && axis >= -shape.rank() ? axis + shape.rank() : axis;
  };
  return add_tensor(
      "ReverseSequence", {input, seq_lengths},
      {{"seq_dim", from_front(seq_axis)}, {"batch_dim", from_front(options.batch_axis)}},
      options.name, where);
}

}  // namespace ops
}  // namespace kiln
