// DynamicPartition splits a tensor's rows into groups, and DynamicStitch merges groups of rows.
//
// The partitions [1 0 1] split [a b c] into [b] and [a c]. Stitching those with the indices [1] and
// [0 2] gives [a b c] again.
#include <algorithm>
#include <cstring>
#include <span>

#include "kiln/ops/array.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

// What is left of `data` after the dimensions that it shares with `indices`.
Shape row_shape(const Shape& data, const Shape& indices) {
  if (!data.has_rank() || !indices.has_rank()) return Shape::unknown();
  require(indices.rank() <= data.rank() &&
              indices.is_compatible_with(sub_shape(data, 0, indices.rank())),
          "the shape of the data, ", data, ", must start with that of its indices, ", indices);
  return trailing_dims(data, indices.rank());
}

Shape with_rows(Shape shape, std::int64_t rows) {
  shape.set(0, rows);
  return shape;
}

void infer_partition(InferContext& context) {
  const int count = output_count_attr(context, "num_partitions", 1);
  const Shape shape = concat_shapes({kAny}, row_shape(context.shape(0), context.shape(1)));
  for (int i = 0; i < count; ++i) context.add_output(context.dtype(0), shape);
}

Kernel prepare_partition(PrepareContext& context) {
  const int parts = context.output_count();
  const Shape& shape = context.output_shape(0);
  return [parts, shape, rows = context.shape(1).num_elements(),
          row_bytes = byte_size(context.dtype(0), trailing_dims(shape, 1)),
          scratch = context.reserve_scratch(parts * sizeof(std::int64_t))](RunContext& run) {
    const auto* partitions = run.input<std::int32_t>(1);
    auto* counts = run.scratch<std::int64_t>(scratch);
    std::fill_n(counts, parts, 0);
    for (std::int64_t i = 0; i < rows; ++i) {
      require(partitions[i] >= 0 && partitions[i] < parts, "partitions[", i, "] = ", partitions[i],
              " is not in [0, ", parts, ")");
      ++counts[partitions[i]];
    }
    for (int part = 0; part < parts; ++part) {
      run.allocate_output(part, with_rows(shape, counts[part]));
    }
    for (std::int64_t i = rows - 1; i >= 0; --i) {
      std::memcpy(run.output(partitions[i]) + (--counts[partitions[i]] * row_bytes),
                  run.input(0) + (i * row_bytes), row_bytes);
    }
  };
}

// Partitions the rows' numbers the same way, and stitches the gradients together by those.
void partition_gradient(GradientContext& context) {
  const Output& partitions = context.input(1);
  const Output numbers = reshape_like(ops::range(ops::size(partitions)), partitions);
  std::vector<Output> gradients;
  gradients.reserve(context.output_count());
  for (int i = 0; i < context.output_count(); ++i) gradients.push_back(context.grad(i));
  const Output rows = ops::dynamic_stitch(
      ops::dynamic_partition(numbers, partitions, context.output_count()), gradients);
  context.set(0, reshape_like(rows, context.input(0)));
}

// The rows that the result needs for these indices, or `rows` if that is more.
std::int64_t rows_for(std::span<const std::int32_t> indices, std::int64_t rows) {
  for (const std::int32_t index : indices) {
    require(index >= 0, "an index must not be negative, but is ", index);
    rows = std::max(rows, std::int64_t{index} + 1);
  }
  return rows;
}

void infer_stitch(InferContext& context) {
  const int lists = context.input_count() / 2;
  Shape row = Shape::unknown();
  std::int64_t rows = 0;
  for (int i = 0; i < lists; ++i) {
    row = merge_shapes(row, row_shape(context.shape(lists + i), context.shape(i)),
                       "the shapes of the slices");
    const Tensor* indices = context.value(i);
    rows =
        indices != nullptr && rows != kAny ? rows_for(indices->values<std::int32_t>(), rows) : kAny;
  }
  context.add_output(context.dtype(lists), concat_shapes({rows}, row));
}

Kernel prepare_stitch(PrepareContext& context) {
  const int lists = context.input_count() / 2;
  std::vector<std::size_t> counts(lists);
  for (int i = 0; i < lists; ++i) counts[i] = context.shape(i).num_elements();
  const Shape& shape = context.output_shape(0);
  return [lists, counts, shape,
          row_bytes =
              byte_size(context.output_dtype(0), trailing_dims(shape, 1))](RunContext& run) {
    const auto indices = [&](int i) { return std::span(run.input<std::int32_t>(i), counts[i]); };
    std::int64_t rows = shape[0];
    if (rows == kAny) {
      rows = 0;
      for (int i = 0; i < lists; ++i) rows = rows_for(indices(i), rows);
      run.allocate_output(0, with_rows(shape, rows));
    }
    std::memset(run.output(0), 0, rows * row_bytes);
    for (int i = 0; i < lists; ++i) {
      const std::byte* row = run.input(lists + i);
      for (const std::int32_t index : indices(i)) {
        std::memcpy(run.output(0) + (index * row_bytes), row, row_bytes);
        row += row_bytes;
      }
    }
  };
}

// As in TensorFlow, a slice that a later one overwrote still gets the gradient.
void stitch_gradient(GradientContext& context) {
  const int lists = context.input_count() / 2;
  for (int i = 0; i < lists; ++i) {
    if (context.needs(lists + i)) {
      context.set(lists + i, ops::gather(context.grad(), context.input(i)));
    }
  }
}

}  // namespace

void register_partition_ops(OpRegistry& registry) {
  registry.add({.name = "DynamicPartition",
                .inputs = {input("T", kByteCopyable), input(DType::kInt32)},
                .attrs = {"num_partitions"},
                .infer = infer_partition,
                .prepare = prepare_partition,
                .gradient = partition_gradient});
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"}) {
    registry.add({.name = name,
                  .inputs = {input_list(nullptr, "N", DTypeSet::of({DType::kInt32})),
                             input_list("T", "N", kByteCopyable)},
                  .infer = infer_stitch,
                  .prepare = prepare_stitch,
                  .gradient = stitch_gradient});
  }
}

namespace ops {

std::vector<Output> dynamic_partition(const Operand& data, const Operand& partitions,
                                      std::int64_t num_partitions, const OpOptions& options,
                                      Location where) {
  return add_op("DynamicPartition", {data, partitions}, {{"num_partitions", num_partitions}},
                options.name, where)
      .outputs();
}

Output dynamic_stitch(const OperandList& indices, const OperandList& data, const OpOptions& options,
                      Location where) {
  OperandList inputs = indices;
  for (const Operand& slices : data) inputs.push_back(slices);
  const Composite composite("dynamic_stitch", inputs, where);
  check_call("dynamic_stitch", where, [&] {
    require(indices.size() == data.size(), "there are ", indices.size(), " tensors of indices for ",
            data.size(), " of data");
  });
  return add_tensor("DynamicStitch", inputs, {}, options.name);
}

}  // namespace ops
}  // namespace kiln
