// Joining strings with a separator: across tensors (StringJoin), along axes (ReduceJoin) and by
// segment (UnsortedSegmentJoin).
#include <algorithm>
#include <array>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

// Scalars are joined to every element of the other inputs, which must have one shape.
void infer_string_join(InferContext& context) {
  Shape shape = Shape::unknown();
  bool all_scalars = true;
  for (int i = 0; i < context.input_count(); ++i) {
    const Shape& other = context.shape(i);
    all_scalars = all_scalars && other.rank() == 0;
    if (other.rank() > 0) shape = merge_shapes(shape, other, "the shapes of the inputs");
  }
  context.add_output(DType::kString, all_scalars ? Shape() : shape);
}

Kernel prepare_string_join(PrepareContext& context) {
  std::vector<std::int64_t> strides(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) strides[i] = context.shape(i).rank() > 0 ? 1 : 0;
  return [strides, count = context.output_shape(0).num_elements(),
          separator = context.attrs().get_string("separator")](RunContext& run) {
    for (std::int64_t i = 0; i < count; ++i) {
      run.output<std::string_view>(0)[i] = StringWriter::build(run, [&](StringWriter& writer) {
        for (int part = 0; part < std::ssize(strides); ++part) {
          if (part > 0) writer.add(separator);
          writer.add(run.input<std::string_view>(part)[i * strides[part]]);
        }
      });
    }
  };
}

// Some of a tensor's axes, as one axis.
class AxisWalk {
 public:
  // Each further axis varies more slowly than those before it.
  void add(const Shape& shape, int axis) {
    axes_.push_back({shape[axis], product_of_dims(shape, axis + 1, shape.rank())});
    size_ = multiply_dims(size_, shape[axis]);
  }
  std::int64_t size() const { return size_; }
  std::int64_t offset(std::int64_t index) const {
    std::int64_t total = 0;
    for (const Axis& axis : axes_) {
      total += index % axis.size * axis.stride;
      index /= axis.size;
    }
    return total;
  }

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };
  std::vector<Axis> axes_;
  std::int64_t size_ = 1;
};

std::array<bool, kMaxRank> joined_axes(const std::vector<std::int64_t>& axes, int rank) {
  std::array<bool, kMaxRank> joined{};
  for (const std::int64_t axis : axes) {
    require(axis >= -rank && axis < rank, "Invalid reduction dimension ", axis, " for input with ",
            rank, " dimension(s)");
    require(!std::exchange(joined[normalize_axis(axis, rank)], true),
            "Duplicate reduction dimension ", axis);
  }
  return joined;
}

void infer_reduce_join(InferContext& context) {
  const Shape& input = context.shape(0);
  const bool keep_dims = context.attrs().get_bool("keep_dims");
  const auto axes = context.ints(1);
  if (!input.has_rank() || !axes) {
    const bool keeps_rank = keep_dims && input.has_rank();
    context.add_output(DType::kString,
                       keeps_rank ? Shape::of_rank(input.rank()) : Shape::unknown());
    return;
  }
  const auto joined = joined_axes(*axes, input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!joined[axis] || keep_dims) shape.push_back(joined[axis] ? 1 : input[axis]);
  }
  context.add_output(DType::kString, shape);
}

// The axes are joined in the order in which they are listed, so the first varies fastest.
Kernel prepare_reduce_join(PrepareContext& context) {
  const Shape& input = context.shape(0);
  const std::vector<std::int64_t> axes = *context.ints(1);
  const auto joined = joined_axes(axes, input.rank());
  AxisWalk parts;
  for (const std::int64_t axis : axes) parts.add(input, normalize_axis(axis, input.rank()));
  AxisWalk results;
  for (int axis = input.rank() - 1; axis >= 0; --axis) {
    if (!joined[axis]) results.add(input, axis);
  }
  return [parts, results, separator = context.attrs().get_string("separator")](RunContext& run) {
    const auto* texts = run.input<std::string_view>(0);
    for (std::int64_t i = 0; i < results.size(); ++i) {
      const std::int64_t first = results.offset(i);
      run.output<std::string_view>(0)[i] = StringWriter::build(run, [&](StringWriter& writer) {
        for (std::int64_t part = 0; part < parts.size(); ++part) {
          if (part > 0) writer.add(separator);
          writer.add(texts[first + parts.offset(part)]);
        }
      });
    }
  };
}

void infer_segment_join(InferContext& context) {
  const Shape& input = context.shape(0);
  const Shape& ids = context.shape(1);
  with_rank(context.shape(2), 0, "num_segments");
  require_min_rank(ids, 1, "segment_ids");
  const std::optional<std::int64_t> segments = context.int_scalar(2);
  require(segments.value_or(0) >= 0, "num_segments must not be negative, but is ",
          segments.value_or(0));
  if (!input.has_rank() || !ids.has_rank()) {
    context.add_output(DType::kString, Shape::unknown());
    return;
  }
  require_min_rank(input, ids.rank(), "the input");
  merge_shapes(sub_shape(input, 0, ids.rank()), ids,
               "the input's leading dimensions and those of segment_ids");
  context.add_output(DType::kString, concat_shapes({segments.value_or(kAny)},
                                                   sub_shape(input, ids.rank(), input.rank())));
}

Kernel prepare_segment_join(PrepareContext& context) {
  const Shape& result = context.output_shape(0);
  return [rows = context.shape(1).num_elements(), id_dtype = context.dtype(1), segments = result[0],
          width = product_of_dims(result, 1, result.rank()),
          separator = context.attrs().get_string("separator")](RunContext& run) {
    const IndexView ids(id_dtype, run.input(1));
    for (std::int64_t row = 0; row < rows; ++row) {
      require(ids[row] >= 0 && ids[row] < segments, "segment_ids[", row, "] = ", ids[row],
              " is not in [0, ", segments, ")");
    }
    if (width == 0) return;
    // The rows of each segment form a linked list, which ends in -1.
    const std::span<std::int64_t> first = run.temporary<std::int64_t>(segments);
    const std::span<std::int64_t> next = run.temporary<std::int64_t>(rows);
    std::ranges::fill(first, -1);
    for (std::int64_t row = rows - 1; row >= 0; --row) {
      next[row] = std::exchange(first[ids[row]], row);
    }
    for (std::int64_t i = 0; i < segments * width; ++i) {
      run.output<std::string_view>(0)[i] = StringWriter::build(run, [&](StringWriter& writer) {
        bool has_text = false;  // TensorFlow puts no separator after leading empty strings.
        for (std::int64_t row = first[i / width]; row >= 0; row = next[row]) {
          const std::string_view part = run.input<std::string_view>(0)[(row * width) + (i % width)];
          if (has_text) writer.add(separator);
          writer.add(part);
          has_text = has_text || !part.empty();
        }
      });
    }
  };
}

}  // namespace

void register_string_join_ops(OpRegistry& registry) {
  registry.add({.name = "StringJoin",
                .inputs = {input_list(nullptr, "N", kStrings)},
                .attrs = {"separator"},
                .defaults = {{"separator", ""}},
                .infer = infer_string_join,
                .prepare = prepare_string_join,
                .gradient = kNoGradient});
  registry.add({.name = "ReduceJoin",
                .inputs = {kStringInput, input(DType::kInt32).at_plan_time()},
                .attrs = {"keep_dims", "separator"},
                .defaults = {{"keep_dims", false}, {"separator", ""}},
                .infer = infer_reduce_join,
                .prepare = prepare_reduce_join,
                .gradient = kNoGradient});
  registry.add({.name = "UnsortedSegmentJoin",
                .inputs = {kStringInput, input("Tindices", kIndices),
                           input("Tnumsegments", kIndices).at_plan_time()},
                .attrs = {"separator"},
                .defaults = {{"separator", ""}},
                .infer = infer_segment_join,
                .prepare = prepare_segment_join,
                .gradient = kNoGradient});
}

namespace ops {

Output string_join(const OperandList& inputs, const JoinOptions& options, Location where) {
  return add_tensor("StringJoin", inputs, {{"separator", options.separator}}, options.name, where);
}

Output reduce_join(const Operand& inputs, const ReduceJoinOptions& options, Location where) {
  const Composite composite("reduce_join", {inputs, options.axis}, where);
  const Output texts = composite.tensor(inputs);
  // From the last axis to the first, so that the elements come in their usual order.
  const auto all_axes = [&]() -> Operand {
    if (!texts.shape().has_rank()) return range(rank(texts) - 1, -1, -1);
    std::vector<std::int32_t> axes;
    for (int axis = texts.shape().rank() - 1; axis >= 0; --axis) axes.push_back(axis);
    return axes;
  };
  return add_tensor("ReduceJoin", {texts, options.axis.has_value() ? options.axis : all_axes()},
                    {{"keep_dims", options.keepdims}, {"separator", options.separator}},
                    options.name, where);
}

Output unsorted_segment_join(const Operand& inputs, const Operand& segment_ids,
                             const Operand& num_segments, const JoinOptions& options,
                             Location where) {
  return add_tensor("UnsortedSegmentJoin", {inputs, segment_ids, num_segments},
                    {{"separator", options.separator}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
