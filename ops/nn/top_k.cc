// TopK and InTopK. The V2 ops take k as an input.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// An element and its place in the row. Its value is a key_of(), so one sort serves every dtype.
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
// whole row. Each time that it fills up, only the better half is kept, and the worst of those is a
// threshold for the rest of the row. For k = 2 and the row 5 1 7 3 4 9: after four elements 7 and 5
// are kept, so 4 is skipped with one comparison, and 9 joins them.
template <class T>
void select_best(const T* row, std::int64_t width, std::int64_t k, Candidate* best) {
  std::int64_t count = 0;
  std::optional<std::int64_t> threshold;
  for (std::int64_t i = 0; i < width; ++i) {
    const std::int64_t key = key_of(row[i]);
    if (threshold && key <= *threshold) continue;
    best[count++] = {key, i};
    if (count == 2 * k) {
      std::nth_element(best, best + k - 1, best + count);
      threshold = best[k - 1].key;
      count = k;
    }
  }
  std::sort(best, best + count);
}

// Writes the indices of `count` candidates to a tensor of `dtype`, from its element `first` on.
void write_indices(const Candidate* best, std::int64_t count, DType dtype, void* tensor,
                   std::int64_t first) {
  dispatch<kIndices>(dtype, [&]<class Index>() {
    Index* indices = static_cast<Index*>(tensor) + first;
    for (std::int64_t i = 0; i < count; ++i) indices[i] = static_cast<Index>(best[i].index);
  });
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
  require_dtype(index, kIndices);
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
  const DType index_dtype = context.output_dtype(1);
  const ScratchBlock scratch =
      context.reserve_worker_scratch(byte_size(DType::kInt64, {std::min(2 * k, width), 2}));
  return dispatch<kNumbers>(context.dtype(0), [&]<class T>() -> Kernel {
    return [=](RunContext& run) {
      const auto select_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
        auto* best = run.scratch<Candidate>(scratch, worker);
        for (std::int64_t row = begin; row < end; ++row) {
          const T* values = run.input<T>(0) + (row * width);
          select_best(values, width, k, best);
          for (std::int64_t i = 0; i < k; ++i) {
            run.output<T>(0)[(row * k) + i] = values[best[i].index];
          }
          write_indices(best, k, index_dtype, run.output(1), row * k);
        }
      };
      run.parallel_ranges(rows, static_cast<double>((4 * width) + (100 * k)), select_rows);
    };
  });
}

// One comparison for each element, and about log2(k) more to sort each of the k that are kept.
double top_k_cost(const SizedContext& context) {
  const double k = known_elements({context.output_shape(0)[-1]});
  return known_elements(context.shape(0)) +
         (std::log2(std::max(k, 1.0)) * known_elements(context.output_shape(0)));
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
              .attrs = {"k"},
              // False allows any order, and so the sorted one too.
              .ignored_attrs = {"sorted"},
              .defaults = {{"sorted", true}},
              .infer = infer_top_k,
              .prepare = prepare_top_k,
              .cost = top_k_cost,
              .gradient = top_k_gradient};
  registry.add(top_k);
  top_k.name = "TopKV2";
  top_k.attrs = {"index_type"};
  // TensorFlow 1.14 lacks the type attribute "Tk", so it is set only for an int64.
  top_k.inputs.push_back(input(nullptr, kIndices).at_plan_time());
  registry.add(top_k);

  OpDef in_top_k{.name = "InTopK",
                 .inputs = {input(DType::kFloat32), input("T", kIndices)},
                 .attrs = {"k"},
                 .infer = infer_in_top_k,
                 .prepare = prepare_in_top_k,
                 .gradient = kNoGradient};
  registry.add(in_top_k);
  in_top_k.name = "InTopKV2";
  in_top_k.attrs.clear();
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
