// TopK and InTopK. The V2 ops take k as an input.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// An element of any dtype, so that one sort serves them all.
struct Candidate {
  std::int64_t key;
  std::int64_t index;

  // Whether it comes before `other` in the result.
  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }
};

// An integer in the same order as the values, with NaN above all.
template <class T>
std::int64_t key_of(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return std::numeric_limits<std::int64_t>::max();
    const auto magnitude = std::bit_cast<std::int64_t>(std::abs(static_cast<double>(value)));
    return value < 0 ? -magnitude : magnitude;
  }
}

// Leaves the best `k` of a row, sorted, at the start of `best`, which has room for 2 * k or for the
// whole row. Each time that it fills up, its better half sets the bar for the rest of the row.
template <class T>
void select_best(const T* row, std::int64_t width, std::int64_t k, Candidate* best) {
  std::int64_t count = 0;
  std::optional<std::int64_t> bar;
  for (std::int64_t i = 0; i < width; ++i) {
    const std::int64_t key = key_of(row[i]);
    if (bar && key <= *bar) continue;
    best[count++] = {key, i};
    if (count == 2 * k) {
      std::nth_element(best, best + k - 1, best + count);
      bar = best[k - 1].key;
      count = k;
    }
  }
  std::sort(best, best + count);
}

void infer_top_k(InferContext& context) {
  const Attrs& attrs = context.attrs();
  Shape shape = context.shape(0);
  require_min_rank(shape, 1, "the input");
  if (context.input_count() > 1) with_rank(context.shape(1), 0, "k");
  const std::optional<std::int64_t> k =
      context.input_count() > 1 ? context.int_scalar(1) : attrs.get_int("k");
  if (k) {
    require(*k >= 0, "k must not be negative, but is ", *k);
    require(shape[-1] == kAny || shape[-1] >= *k, "input must have at least k columns. Had ",
            shape[-1], ", needed ", *k);
  }
  const DType index = attrs.has("index_type") ? attrs.get_dtype("index_type") : DType::kInt32;
  if (!kIndices.contains(index)) throw_unsupported_dtype(index, kIndices);
  require(index == DType::kInt64 || shape[-1] <= std::numeric_limits<std::int32_t>::max(),
          "int32 cannot index ", shape[-1], " columns");
  if (shape.has_rank()) shape.set(-1, k.value_or(kAny));
  context.add_output(context.dtype(0), shape);
  context.add_output(index, shape);
}

Kernel prepare_top_k(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const std::int64_t width = context.shape(0)[-1];
  const std::int64_t rows = context.shape(0).num_elements() / width;
  const std::int64_t k = context.output_shape(0)[-1];
  const bool wide_indices = context.output_dtype(1) == DType::kInt64;
  const ScratchBlock scratch =
      context.reserve_worker_scratch(byte_size(DType::kInt64, {std::min(2 * k, width), 2}));
  return dispatch<kNumbers>(context.dtype(0), [&]<class T>() -> Kernel {
    return [=](RunContext& run) {
      const auto select_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
        auto* best = run.scratch<Candidate>(scratch, worker);
        for (std::int64_t row = begin; row < end; ++row) {
          const T* values = run.input<T>(0) + (row * width);
          select_best(values, width, k, best);
          for (std::int64_t i = 0, at = row * k; i < k; ++i, ++at) {
            run.output<T>(0)[at] = values[best[i].index];
            if (wide_indices) {
              run.output<std::int64_t>(1)[at] = best[i].index;
            } else {
              run.output<std::int32_t>(1)[at] = static_cast<std::int32_t>(best[i].index);
            }
          }
        }
      };
      run.parallel_ranges(rows, static_cast<double>((4 * width) + (100 * k)), select_rows);
    };
  });
}

// Scatters the gradient into the flattened input.
void top_k_gradient(GradientContext& context) {
  const Output sizes = ops::cast(shape_tensor(context.input(0)), DType::kInt64);
  const Output leading = sizes[Slice(0, -1)];
  const Output rows = ops::reshape(ops::range(ops::reduce_prod(leading)), leading);
  const Output flat_indices =
      ops::expand_dims(rows * sizes[-1], -1) + ops::cast(context.output(1), DType::kInt64);
  const Output flat =
      ops::unsorted_segment_sum(context.grad(), flat_indices, ops::reduce_prod(sizes));
  context.set(0, ops::reshape(flat, shape_tensor(context.input(0))));
}

void infer_in_top_k(InferContext& context) {
  const Shape predictions = with_rank(context.shape(0), 2, "the predictions");
  const Shape targets = with_rank(context.shape(1), 1, "the targets");
  if (context.input_count() > 2) {
    with_rank(context.shape(2), 0, "k");
  } else {
    context.attrs().get_int("k");
  }
  context.add_output(DType::kBool, {merge_dims(predictions[0], targets[0],
                                               "the rows of the predictions and the targets")});
}

bool ranks_within(const float* scores, std::int64_t classes, std::int64_t target, std::int64_t k) {
  if (target < 0 || target >= classes) return false;
  std::int64_t higher = 0;
  for (std::int64_t i = 0; i < classes; ++i) {
    if (!std::isfinite(scores[i])) return false;
    higher += scores[i] > scores[target] ? 1 : 0;
  }
  return higher < k;
}

Kernel prepare_in_top_k(PrepareContext& context) {
  const std::int64_t rows = context.shape(0)[0];
  const std::int64_t classes = context.shape(0)[1];
  const bool k_is_input = context.input_count() > 2;
  const std::int64_t fixed_k = k_is_input ? 0 : context.attrs().get_int("k");
  return dispatch<kIndices>(context.dtype(1), [&]<class T>() -> Kernel {
    return [=](RunContext& run) {
      const std::int64_t k = k_is_input ? *run.input<T>(2) : fixed_k;
      const auto rank_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
        for (std::int64_t row = begin; row < end; ++row) {
          run.output<bool>(0)[row] =
              ranks_within(run.input<float>(0) + (row * classes), classes, run.input<T>(1)[row], k);
        }
      };
      run.parallel_ranges(rows, 2 * static_cast<double>(classes), rank_rows);
    };
  });
}

}  // namespace

void register_top_k_ops(OpRegistry& registry) {
  OpDef top_k{.name = "TopK",
              .inputs = {input("T", kNumbers)},
              .defaults = {{"sorted", true}},
              .infer = infer_top_k,
              .prepare = prepare_top_k,
              .gradient = top_k_gradient};
  registry.add(top_k);
  top_k.name = "TopKV2";
  // TensorFlow 1.14 lacks the type attribute "Tk", so it is set only for an int64.
  top_k.inputs.push_back(input(nullptr, kIndices).at_plan_time());
  registry.add(top_k);

  OpDef in_top_k{.name = "InTopK",
                 .inputs = {input(DType::kFloat32), input("T", kIndices)},
                 .infer = infer_in_top_k,
                 .prepare = prepare_in_top_k,
                 .gradient = kNoGradient};
  registry.add(in_top_k);
  in_top_k.name = "InTopKV2";
  in_top_k.inputs.push_back(input("T", kIndices));
  registry.add(in_top_k);
}

namespace ops {

TopK top_k(const Operand& input, const Operand& k, const TopKOptions& options, Location where) {
  Attrs attrs{{"sorted", options.sorted}};
  if (dtype_of(k) == DType::kInt64) attrs.set("Tk", DType::kInt64);
  const Operation node = add_op("TopKV2", {input, k}, attrs, options.name, where);
  return {.values = node.output(0), .indices = node.output(1)};
}

Output in_top_k(const Operand& predictions, const Operand& targets, const Operand& k,
                const OpOptions& options, Location where) {
  return add_tensor("InTopKV2", {predictions, targets, k}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
