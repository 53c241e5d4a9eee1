// The ops that pick values by their rank: NthElement, and ApproxTopK, which is exact here as it is
// in TensorFlow on a CPU.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/rearranging.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/extended/common/expansion.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void check_nth(std::int64_t n, std::int64_t width) {
  require(n >= 0, "n must be non-negative but is ", n);
  require(width == kAny || n < width, "Input must have last dimension > n = ", n);
}

void infer_nth_element(InferContext& context) {
  const Shape& shape = context.shape(0);
  require_min_rank(shape, 1, "the input");
  with_rank(context.shape(1), 0, "n");
  if (const auto n = context.int_scalar(1)) check_nth(*n, shape[-1]);
  context.add_output(context.dtype(0),
                     shape.has_rank() ? sub_shape(shape, 0, shape.rank() - 1) : shape);
}

template <class T>
T value_of_rank(const T* row, std::int64_t width, std::int64_t rank, T* copy) {
  // Leaving the NaNs out puts them last, and keeps the order strict.
  T* end = std::remove_copy_if(row, row + width, copy, scalar::is_nan<T>);
  if (rank >= end - copy) return std::numeric_limits<T>::quiet_NaN();
  std::nth_element(copy, copy + rank, end);
  return copy[rank];
}

Kernel prepare_nth_element(PrepareContext& context) {
  const DType dtype = context.dtype(0);
  const std::int64_t width = context.shape(0)[-1];
  const std::int64_t rows = context.output_shape(0).num_elements();
  const ScratchBlock copy =
      context.reserve_worker_scratch(byte_size(dtype, {rows > 0 ? width : 0}));
  return [=, reverse = context.attrs().get_bool("reverse")](RunContext& run) {
    const std::int64_t n = *run.input<std::int32_t>(1);
    check_nth(n, width);
    const auto pick = [&](std::int64_t begin, std::int64_t end, int worker) {
      dispatch<kNumbers>(dtype, [&]<class T>() {
        for (std::int64_t row = begin; row < end; ++row) {
          run.output<T>(0)[row] =
              value_of_rank(run.input<T>(0) + (row * width), width, reverse ? width - 1 - n : n,
                            run.scratch<T>(copy, worker));
        }
      });
    };
    run.parallel_ranges(rows, 20 * static_cast<double>(width), pick);
  };
}

// Equal values share the gradient.
void nth_element_gradient(GradientContext& context) {
  const Output chosen = ops::cast(
      ops::equal(ops::expand_dims(context.output(), -1), context.input(0)), context.grad().dtype());
  context.set(0, chosen * ops::expand_dims(context.grad() / ops::reduce_sum(chosen, -1), -1));
}

// Without aggregate_to_topk, TensorFlow returns the candidates that a TPU would keep to reach the
// recall target (Chern et al., arXiv:2206.14286). This is their number.
std::int64_t candidate_count(const Attrs& attrs, int rank, std::int64_t size) {
  const std::int64_t k = attrs.get_int("k");
  if (attrs.get_bool("aggregate_to_topk")) return k;
  const double recall = attrs.get_float("recall_target");
  const std::int64_t tile = rank == 1 ? 1024 : 128;
  if (size <= tile || recall == 1) return size;
  if (k == 1) return tile;
  const std::int64_t given = attrs.get_int("reduction_input_size_override");
  const auto bins =
      static_cast<std::int64_t>(std::clamp(static_cast<double>(1 - k) / std::log(recall),
                                           static_cast<double>(tile), static_cast<double>(size)));
  const auto per_bin = static_cast<std::uint64_t>((given >= 0 ? given : size) / bins);
  if (per_bin < 2) return size;
  const std::uint64_t reduction =
      std::min(std::bit_floor(per_bin), std::bit_ceil(static_cast<std::uint64_t>(size / tile)));
  return std::min(size,
                  divide_up(divide_up(size, tile), static_cast<std::int64_t>(reduction)) * tile);
}

void infer_approx_top_k(InferContext& context) {
  const Attrs& attrs = context.attrs();
  const std::int64_t k = attrs.get_int("k");
  const float recall = attrs.get_float("recall_target");
  require(k >= 0, "k must not be negative, but is ", k);
  require(recall > 0 && recall <= 1, "recall_target must be in (0, 1], but is ", recall);
  Shape shape = context.shape(0);
  if (shape.has_rank()) {
    const int axis = normalize_axis(attrs.get_int("reduction_dimension"), shape.rank());
    require(shape[axis] == kAny || k <= shape[axis], "input must have at least k = ", k,
            " elements along the reduction dimension, but has ", shape[axis]);
    shape.set(axis, candidate_count(attrs, shape.rank(), shape[axis]));
  }
  context.add_output(context.dtype(0), shape);
  context.add_output(DType::kInt32, shape);
}

void expand_approx_top_k(Rewriter& rewriter, Instr& instr) {
  const int last = instr.inputs[0]->shape().rank() - 1;
  const int axis = normalize_axis(instr.attrs->get_int("reduction_dimension"), last + 1);
  const auto oriented = [&](Value* value) {
    return instr.attrs->get_bool("is_max_k") ? value : rewriter.add("Neg", {value});
  };
  Value* rows = oriented(with_axis_moved(rewriter, instr.inputs[0], axis, last));
  Value* count = rewriter.constant(Tensor::scalar(instr.outputs[0]->shape()[axis]));
  const std::vector<Value*> top = rewriter.add_outputs("TopKV2", {rows, count});
  replace_outputs(rewriter, instr,
                  {with_axis_moved(rewriter, oriented(top[0]), last, axis),
                   with_axis_moved(rewriter, top[1], last, axis)});
}

// Sees the input as [outer, size, inner], and adds each gradient at its value's place in that.
void approx_top_k_gradient(GradientContext& context) {
  const Output sizes = ops::shape(context.input(0), {.out_type = DType::kInt64});
  const Output axis =
      ops::floormod(context.attrs().get_int("reduction_dimension"), ops::size(sizes));
  const Output outer = ops::reduce_prod(sizes[Slice(0, axis)]);
  const Output inner = ops::reduce_prod(sizes[Slice(axis + 1, kOpen)]);
  const Output count = ops::shape(context.output(1), {.out_type = DType::kInt64})[axis];
  const Output chosen =
      ops::reshape(ops::cast(context.output(1), DType::kInt64), {outer, count, inner});
  const Output rows = (ops::reshape(ops::range(outer), {-1, 1, 1}) * sizes[axis]) + chosen;
  const Output flat =
      ops::unsorted_segment_sum(ops::reshape(context.grad(), {outer, count, inner}),
                                (rows * inner) + ops::range(inner), ops::reduce_prod(sizes));
  context.set(0, ops::reshape(flat, sizes));
}

}  // namespace

void register_rank_selection_ops(OpRegistry& registry) {
  registry.add({.name = "NthElement",
                .inputs = {input("T", kNumbers), input(DType::kInt32)},
                .attrs = {"reverse"},
                .defaults = {{"reverse", false}},
                .infer = infer_nth_element,
                .prepare = prepare_nth_element,
                .gradient = nth_element_gradient});
  registry.add({.name = "ApproxTopK",
                .inputs = {input("T", DTypeSet::of({DType::kFloat32}))},
                .attrs = {"k", "reduction_dimension", "recall_target", "is_max_k",
                          "reduction_input_size_override", "aggregate_to_topk"},
                .defaults = {{"reduction_dimension", -1},
                             {"recall_target", 0.95},
                             {"is_max_k", true},
                             {"reduction_input_size_override", -1},
                             {"aggregate_to_topk", true}},
                .infer = infer_approx_top_k,
                .gradient = approx_top_k_gradient,
                .rewrites = {.expand = expand_approx_top_k}});
}

namespace ops {

Output nth_element(const Operand& input, const Operand& n, const NthElementOptions& options,
                   Location where) {
  return add_tensor("NthElement", {input, n}, {{"reverse", options.reverse}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
