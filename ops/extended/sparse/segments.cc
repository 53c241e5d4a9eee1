// Gathering rows and summing them by segment in one pass, which is how a sparse embedding is looked
// up: SparseSegmentSum, Mean and SqrtN, and their gradients.
//
// With the rows [a, b, c], the indices [2, 0, 2] and the segment ids [0, 0, 2], the sum is
// [c + a, 0, c].
#include <algorithm>
#include <any>
#include <cmath>
#include <string>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

using ops::Combiner;

constexpr std::string_view kWithNumSegments = "WithNumSegments";

Combiner combiner_of(const KernelArgs& args) { return std::any_cast<Combiner>(args.op().data); }

// What the sum of `count` rows is divided by.
double segment_divisor(Combiner combiner, std::int64_t count) {
  const auto rows = static_cast<double>(count);
  return combiner == Combiner::kMean ? rows : std::sqrt(rows);
}

// The shape of input 0 with another number of rows.
Shape with_rows(Shape shape, std::int64_t rows) {
  if (shape.has_rank()) shape.set(0, rows);
  return shape;
}

// Makes the checks that all these ops share. Returns input 3, a number of rows, or else kAny.
std::int64_t check_segment_inputs(const OpContext& context) {
  require_min_rank(context.shape(0), 1, "the data");
  merge_dims(vector_length(context, 1, "the indices"), vector_length(context, 2, "the segment ids"),
             "the numbers of indices and of segment ids");
  if (context.input_count() == 3) return kAny;
  with_rank(context.shape(3), 0, "the number of rows");
  const auto rows = context.int_scalar(3);
  require(rows.value_or(0) >= 0, "the number of rows must not be negative, but is ",
          rows.value_or(0));
  return rows.value_or(kAny);
}

void infer_segments(InferContext& context) {
  const std::int64_t rows = check_segment_inputs(context);
  context.add_output(context.dtype(0), with_rows(context.shape(0), rows));
}

void infer_used_rows_gradient(InferContext& context) {
  check_segment_inputs(context);
  context.add_output(context.dtype(0), with_rows(context.shape(0), kAny));
  context.add_output(context.dtype(1), {kAny});
}

std::int64_t given_rows(const KernelArgs& args) {
  const std::int64_t rows = args.ints(3)[0];
  require(rows >= 0, "the number of rows must not be negative, but is ", rows);
  return rows;
}

void check_row_numbers(IntSpan numbers, std::int64_t rows, std::string_view what) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    require(numbers[i] >= 0 && numbers[i] < rows, what, "[", i, "] = ", numbers[i],
            " is out of range [0, ", rows, ")");
  }
}

std::int64_t count_result_rows(const KernelArgs& args, IntSpan ids) {
  require(ids.empty() || ids[0] >= 0, "segment ids must be >= 0");
  require(std::ranges::is_sorted(ids), "segment ids are not increasing");
  const std::int64_t needed = ids.empty() ? 0 : add_dims(ids.back(), 1);
  if (args.input_count() == 3) return needed;
  const std::int64_t rows = given_rows(args);
  require(needed <= rows, "segment ids must be < num_segments, ", rows, ", but one is ",
          needed - 1);
  return rows;
}

void run_segments(const KernelArgs& args) {
  const Shape& shape = args.shape(0);
  const IntSpan indices = args.ints(1);
  const IntSpan ids = args.ints(2);
  check_row_numbers(indices, shape[0], "indices");
  std::byte* result = args.zeroed_output(0, with_rows(shape, count_result_rows(args, ids)));

  const ElementMath& math = ElementMath::of(args.dtype(0));
  const Combiner combiner = combiner_of(args);
  const std::int64_t width = product_of_dims(shape, 1, shape.rank());
  // A worker takes the segments that begin in its range.
  const auto sum_segments = [&](std::int64_t first, std::int64_t limit, int /*worker*/) {
    while (first > 0 && first < limit && ids[first] == ids[first - 1]) ++first;
    for (std::int64_t end = first; first < limit; first = end) {
      std::byte* totals = result + (ids[first] * width * math.size);
      for (; end < std::ssize(ids) && ids[end] == ids[first]; ++end) {
        math.add_scaled_row(totals, math.one, args.input(0) + (indices[end] * width * math.size),
                            width);
      }
      if (combiner == Combiner::kSum || end - first == 1) continue;
      dispatch<kFloats>(args.dtype(0), [&]<class T>() {
        const auto divisor = static_cast<T>(segment_divisor(combiner, end - first));
        for (T& total : std::span(reinterpret_cast<T*>(totals), width)) total /= divisor;
      });
    }
  };
  constexpr double kCyclesToFetchARow = 20;
  args.run().parallel_ranges(std::ssize(ids), kCyclesToFetchARow + static_cast<double>(width),
                             sum_segments);
}

// Adds each segment's gradient, input 0, to the `targets` that the segment summed.
void spread_gradient(const KernelArgs& args, IntSpan targets, std::int64_t rows) {
  const Shape& shape = args.shape(0);
  const IntSpan ids = args.ints(2);
  check_row_numbers(ids, shape[0], "segment_ids");
  std::byte* result = args.zeroed_output(0, with_rows(shape, rows));
  const std::int64_t width = product_of_dims(shape, 1, shape.rank());
  if (width == 0) return;

  const std::span<std::int64_t> counts = args.temporary(shape[0]);
  std::ranges::fill(counts, 0);
  for (const std::int64_t id : ids) ++counts[id];
  const ElementMath& math = ElementMath::of(args.dtype(0));
  const Combiner combiner = combiner_of(args);
  dispatch<kFloats>(args.dtype(0), [&]<class T>() {
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto factor = static_cast<T>(
          combiner == Combiner::kSum ? 1 : 1 / segment_divisor(combiner, counts[ids[i]]));
      math.add_scaled_row(result + (targets[i] * width * sizeof(T)),
                          reinterpret_cast<const std::byte*>(&factor),
                          args.input(0) + (ids[i] * width * sizeof(T)), width);
    }
  });
}

void run_dense_gradient(const KernelArgs& args) {
  const IntSpan indices = args.ints(1);
  check_row_numbers(indices, given_rows(args), "indices");
  spread_gradient(args, indices, given_rows(args));
}

// Gives only the rows that were used, and their sorted numbers.
void run_used_rows_gradient(const KernelArgs& args) {
  const IntSpan indices = args.ints(1);
  check_row_numbers(indices, given_rows(args), "indices");
  const std::int64_t count = std::ssize(indices);
  const std::span<std::int64_t> used = args.temporary(count);
  const std::span<std::int64_t> targets = args.temporary(count);
  std::int64_t rows = 0;
  for (const std::int64_t i : Coordinates{indices.data(), count, 1}.sorted_order(args)) {
    if (rows == 0 || used[rows - 1] != indices[i]) used[rows++] = indices[i];
    targets[i] = rows - 1;
  }
  args.set_ints_output(1, used.first(rows));
  spread_gradient(args, targets, rows);
}

void differentiate_segments(GradientContext& context) {
  std::string type = context.op().type();
  if (type.ends_with(kWithNumSegments)) type.resize(type.size() - kWithNumSegments.size());
  const Output shape = shape_tensor(context.input(0));
  const OperandList inputs = {context.grad(), context.input(1), context.input(2), shape[0]};
  if (context.attrs().has("sparse_gradient") && context.attrs().get_bool("sparse_gradient")) {
    const Operation node = add_tensor(type + "GradV2", inputs).op();
    context.set_sparse(0,
                       {.values = node.output(0), .indices = node.output(1), .dense_shape = shape});
  } else {
    context.set(0, add_tensor(type + "Grad", inputs));
  }
}

double segments_cost(const SizedContext& context) {
  const Shape& shape = context.shape(0);
  return static_cast<double>(context.shape(1)[0]) *
         static_cast<double>(product_of_dims(shape, 1, shape.rank()));
}

std::string segment_op_name(Combiner combiner) {
  if (combiner == Combiner::kSum) return "SparseSegmentSum";
  return combiner == Combiner::kMean ? "SparseSegmentMean" : "SparseSegmentSqrtN";
}

void add_segment_ops(OpRegistry& registry, Combiner combiner, DTypeSet dtypes) {
  const std::string name = segment_op_name(combiner);
  OpDef op = {
      .name = name,
      .inputs = {input("T", dtypes), input("Tidx", kIndices), input("Tsegmentids", kIndices)},
      .attrs = {"sparse_gradient"},
      .infer = infer_segments,
      .prepare = prepare_with_args<run_segments>,
      .cost = segments_cost,
      .gradient = differentiate_segments,
      .data = combiner};
  registry.add(op);
  op.name = cat(name, kWithNumSegments);
  op.inputs.push_back(input("Tnumsegments", kIndices));
  registry.add(op);

  op.name = name + "Grad";
  op.inputs.front() = input("T", kFloats);
  op.inputs.back() = input(DType::kInt32);
  op.attrs.clear();
  op.prepare = prepare_with_args<run_dense_gradient>;
  op.gradient = refuse_gradient;
  registry.add(op);
  op.name = name + "GradV2";
  op.infer = infer_used_rows_gradient;
  op.prepare = prepare_with_args<run_used_rows_gradient>;
  registry.add(op);
}

Output add_segments(Combiner combiner, OperandList inputs, const ops::SparseSegmentOptions& options,
                    Location where) {
  std::string type = segment_op_name(combiner);
  if (options.num_segments.has_value()) {
    type += kWithNumSegments;
    inputs.push_back(options.num_segments);
  }
  return add_tensor(type, inputs,
                    options.sparse_gradient ? Attrs{{"sparse_gradient", true}} : Attrs(),
                    options.name, where);
}

}  // namespace

void register_sparse_segment_ops(OpRegistry& registry) {
  add_segment_ops(registry, Combiner::kSum, kNumbers);
  add_segment_ops(registry, Combiner::kMean, kFloats);
  add_segment_ops(registry, Combiner::kSqrtN, kFloats);
}

namespace ops {

Output sparse_segment_sum(const Operand& data, const Operand& indices, const Operand& segment_ids,
                          const SparseSegmentOptions& options, Location where) {
  return add_segments(Combiner::kSum, {data, indices, segment_ids}, options, where);
}

Output sparse_segment_mean(const Operand& data, const Operand& indices, const Operand& segment_ids,
                           const SparseSegmentOptions& options, Location where) {
  return add_segments(Combiner::kMean, {data, indices, segment_ids}, options, where);
}

Output sparse_segment_sqrt_n(const Operand& data, const Operand& indices,
                             const Operand& segment_ids, const SparseSegmentOptions& options,
                             Location where) {
  return add_segments(Combiner::kSqrtN, {data, indices, segment_ids}, options, where);
}

Output embedding_lookup_sparse(const Operand& params, const SparseTensor& sp_ids,
                               const EmbeddingLookupSparseOptions& options, Location where) {
  const Composite composite("embedding_lookup_sparse", sparse_operands(sp_ids, {params}),
                            options.name, where);
  const Output segment_ids = gather(sp_ids.indices, 0, {.axis = 1});
  const Output rows = gather(sp_ids.dense_shape, 0);
  if (!options.weights.has_value()) {
    return composite.result(add_segments(options.combiner, {params, sp_ids.values, segment_ids},
                                         {.num_segments = rows, .sparse_gradient = true}, where));
  }
  const Output embeddings = gather(params, sp_ids.values);
  // One weight for each embedding, in a shape that broadcasts over it.
  const Output sizes = shape(embeddings);
  const Output weights =
      reshape(composite.tensor(options.weights, embeddings.dtype()),
              concat({sizes[Slice(kOpen, 1)], ones_like(sizes[Slice(1, kOpen)])}, 0));
  const auto sum_by_row = [&](const Output& x) {
    return unsorted_segment_sum(x, segment_ids, rows);
  };
  const Output sums = sum_by_row(embeddings * weights);
  if (options.combiner == Combiner::kSum) return composite.result(sums);
  if (options.combiner == Combiner::kMean) {
    return composite.result(divide_no_nan(sums, sum_by_row(weights)));
  }
  // The root has no finite gradient at 0. A row whose weights are all 0 has a sum of 0 anyway.
  const Output squares = sum_by_row(square(weights));
  return composite.result(sums * rsqrt(ops::where(equal(squares, 0), 1, squares)));
}

}  // namespace ops
}  // namespace kiln
