// Random choices among a tensor's own elements: Multinomial, RandomShuffle and dropout.
//
// Multinomial searches the running sums of a row's weights. For the weights [1 3 4] they are
// [1 4 8], so a uniform draw of 0.4 becomes 3.2, and picks class 1.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/random.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/random/draws.h"
#include "ops/random/stream.h"

namespace kiln {
namespace {

// The running sums of a row's probabilities, times a common factor.
template <class T>
void accumulate_weights(const T* logits, std::int64_t classes, double* sums) {
  T largest = std::numeric_limits<T>::lowest();
  for (std::int64_t i = 0; i < classes; ++i) {
    if (std::isfinite(logits[i])) largest = std::max(largest, logits[i]);
  }
  double sum = 0;
  for (std::int64_t i = 0; i < classes; ++i) {
    if (std::isfinite(logits[i])) sum += std::exp(static_cast<double>(logits[i]) - largest);
    sums[i] = sum;
  }
}

// TensorFlow's draws depend on how it shares the rows among threads. These are those of one thread.
template <class T, class Index>
Kernel draw_classes(PrepareContext& context, const BlockSource& source) {
  const std::int64_t rows = context.shape(0)[0];
  const std::int64_t classes = context.shape(0)[1];
  const std::int64_t samples = context.output_shape(0)[1];
  const std::uint64_t reserved =
      kBlocksPerNumber * rows * divide_up(samples, 4) * 4 * kWordsPer<double>;
  const ScratchBlock scratch =
      context.reserve_worker_scratch(byte_size(DType::kFloat64, {classes}));
  return [=](RunContext& run) {
    const RandomBlocks blocks = source(run, reserved);
    const auto draw_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
      const std::int64_t first_word = begin * samples * kWordsPer<double>;
      RandomWords words(blocks, first_word / kPhiloxWords);
      for (std::int64_t i = 0; i < first_word % kPhiloxWords; ++i) words.next();
      auto* sums = run.scratch<double>(scratch, worker);
      Index* result = run.output<Index>(0) + (begin * samples);
      for (std::int64_t row = begin; row < end; ++row) {
        accumulate_weights(run.input<T>(0) + (row * classes), classes, sums);
        for (std::int64_t i = 0; i < samples; ++i) {
          const double target = unit_interval<double>(words) * sums[classes - 1];
          *result++ = static_cast<Index>(std::upper_bound(sums, sums + classes, target) - sums);
        }
      }
    };
    run.parallel_ranges(rows, 40.0 * static_cast<double>(classes + samples), draw_rows);
  };
}

Kernel prepare_multinomial(PrepareContext& context) {
  return multinomial_kernel(context, node_stream(context));
}

Kernel prepare_shuffle(PrepareContext& context) {
  return shuffle_kernel(context, node_stream(context));
}

}  // namespace

void infer_multinomial(InferContext& context) {
  const Shape logits = with_rank(context.shape(0), 2, "the logits");
  require(logits[1] != 0, "the logits must have at least one class");
  with_rank(context.shape(1), 0, "num_samples");
  const std::optional<std::int64_t> samples = context.int_scalar(1);
  require(samples.value_or(0) >= 0, "num_samples must not be negative, but is ",
          samples.value_or(0));
  const DType dtype = context.attrs().get_dtype("output_dtype");
  require_dtype(dtype, kIndices);
  context.add_output(dtype, {logits[0], samples.value_or(kAny)});
}

Kernel multinomial_kernel(PrepareContext& context, const BlockSource& source) {
  if (context.output_shape(0).num_elements() == 0) return {};
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() {
    return dispatch<kIndices>(context.output_dtype(0), [&]<class Index>() {
      return draw_classes<T, Index>(context, source);
    });
  });
}

// An exponential for each logit, and a float64 draw and a binary search for each sample.
double multinomial_cost(const SizedContext& context) {
  constexpr double kExpOperations = 20;
  const double search = std::log2(static_cast<double>(context.shape(0)[1]));
  return (kExpOperations * known_elements(context.shape(0))) +
         (((kWordsPer<double> * kOperationsPerWord) + search) *
          known_elements(context.output_shape(0)));
}

// A draw for each row, and a copy of each element.
double shuffle_cost(const SizedContext& context) {
  const Shape& shape = context.shape(0);
  const double rows = shape.rank() > 0 ? static_cast<double>(shape[0]) : 0;
  return (kOperationsPerWord * rows) + known_elements(shape);
}

// Fisher and Yates's shuffle.
Kernel shuffle_kernel(PrepareContext& context, const BlockSource& source) {
  const Shape& shape = context.shape(0);
  if (shape.num_elements() <= 1 || shape[0] == 1) return prepare_view(context);
  const std::int64_t rows = shape[0];
  const std::size_t row_bytes = byte_size(context.dtype(0), shape) / rows;
  const ScratchBlock scratch = context.reserve_scratch(byte_size(DType::kInt64, {rows}));
  return [=](RunContext& run) {
    const RandomBlocks blocks = source(run, divide_up(rows - 1, kPhiloxWords));
    RandomWords words(blocks, 0);
    auto* order = run.scratch<std::int64_t>(scratch);
    std::iota(order, order + rows, std::int64_t{0});
    for (std::int64_t i = 0; i + 1 < rows; ++i) {
      std::swap(order[i], order[i + (words.next() % (rows - i))]);
    }
    const auto copy_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        std::memcpy(run.output(0) + (i * row_bytes), run.input(0) + (order[i] * row_bytes),
                    row_bytes);
      }
    };
    run.parallel_ranges(rows, 10 + (static_cast<double>(row_bytes) / 8), copy_rows);
  };
}

void register_sampling_ops(OpRegistry& registry) {
  registry.add({.name = "Multinomial",
                .inputs = {input("T", kFloats), input(DType::kInt32).at_plan_time()},
                .attrs = {"seed", "seed2", "output_dtype"},
                .defaults = unseeded().set("output_dtype", DType::kInt64),
                .traits = {.stateful = true},
                .infer = infer_multinomial,
                .prepare = prepare_multinomial,
                .cost = multinomial_cost,
                .gradient = kNoGradient});
  registry.add({.name = "RandomShuffle",
                .inputs = {input("T", kByteCopyable)},
                .attrs = {"seed", "seed2"},
                .defaults = unseeded(),
                .traits = {.stateful = true},
                .infer = infer_like_first_input,
                .prepare = prepare_shuffle,
                .cost = shuffle_cost,
                .gradient = kNoGradient});
}

namespace ops {

Output multinomial(const Operand& logits, const Operand& num_samples,
                   const MultinomialOptions& options, Location where) {
  const Composite composite("multinomial", {logits, num_samples}, where);
  return add_tensor(
      "Multinomial", {logits, num_samples},
      seed_attrs(composite.graph(), options.seed).set("output_dtype", options.output_dtype),
      options.name);
}

Output random_shuffle(const Operand& value, const RandomShuffleOptions& options, Location where) {
  const Composite composite("random_shuffle", {value}, where);
  return add_tensor("RandomShuffle", {value}, seed_attrs(composite.graph(), options.seed),
                    options.name);
}

Output dropout(const Operand& x, const Operand& rate, const DropoutOptions& options,
               Location where) {
  OperandList inputs{x, rate};
  if (options.noise_shape.has_value()) inputs.push_back(options.noise_shape);
  const Composite composite("dropout", inputs, options.name, where);
  const Output input = composite.tensor(x);
  require(is_floating(input.dtype()), "dropout needs floats, but x is ", input.dtype());
  with_rank(shape_of(rate), 0, "dropout's rate");
  if (const std::optional<Tensor> known = constant_value(rate)) {
    const auto value = known->converted(DType::kFloat64).item<double>();
    require(value >= 0 && value < 1, "dropout's rate must be in [0, 1), but is ", value);
    if (value == 0) return composite.result(input);
  }
  const Output threshold = composite.tensor(rate, input.dtype());
  const Output noise_shape = options.noise_shape.has_value()
                                 ? composite.tensor(options.noise_shape, DType::kInt32)
                                 : shape_tensor(input);
  const Output noise =
      add_tensor("RandomUniform", {noise_shape},
                 seed_attrs(composite.graph(), options.seed).set("dtype", input.dtype()));
  const Output result = ops::where(noise >= threshold, input * (1 / (1 - threshold)), 0);
  require(result.shape().is_compatible_with(input.shape()), "dropout's noise_shape ", noise.shape(),
          " must broadcast to the shape of x, ", input.shape());
  return composite.result(result);
}

}  // namespace ops
}  // namespace kiln
