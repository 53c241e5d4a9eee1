// Poisson and binomial counts. With a mean below 10, events are drawn one by one. Larger means use
// Hörmann's transformed rejection ("The transformed rejection method for generating Poisson random
// variables" and "The generation of binomial random variates", 1993), whose names and constants
// these are.
#include <cmath>
#include <limits>

#include "kiln/ops/sampling.h"
#include "kiln/ops/stateless_random.h"
#include "ops/common/builder.h"
#include "ops/extended/sampling/samples.h"

namespace kiln {
namespace {

constexpr double kSmallMean = 10;

// Unlike std::lgamma, this writes no global sign, so threads may share it.
double log_factorial(double k) {
  int sign = 0;
  return ::lgamma_r(k + 1, &sign);
}

// A count above `highest` is drawn again.
double draw_poisson(double rate, double highest, const RandomBlocks& blocks, std::uint64_t block) {
  DoubleDraws uniform(blocks, block);
  if (rate < kSmallMean) {
    const double floor = std::exp(-rate);
    double count = 0;
    for (double product = uniform.next(); product > floor; product *= uniform.next()) ++count;
    return count;
  }
  if (!std::isfinite(rate)) return rate;
  require(rate <= highest, "the result's dtype cannot hold counts for the rate ", rate);
  const double b = 0.931 + (2.53 * std::sqrt(rate));
  const double a = -0.059 + (0.02483 * b);
  const double inverse_alpha = 1.1239 + (1.1328 / (b - 3.4));
  while (true) {
    const double u = uniform.next() - 0.5;
    const double v = uniform.next();
    const double us = 0.5 - std::abs(u);
    const double k = std::floor((((2 * a / us) + b) * u) + rate + 0.43);
    if (k > highest) continue;
    if (us >= 0.07 && v <= 0.9277 - (3.6224 / (b - 2))) return k;
    if (k < 0 || (us < 0.013 && v > us)) continue;
    if (std::log(v * inverse_alpha / ((a / (us * us)) + b)) <=
        -rate + (k * std::log(rate)) - log_factorial(k)) {
      return k;
    }
  }
}

// Counts the geometric waits for a success that fit in the trials.
double binomial_by_waiting(double trials, double p, DoubleDraws& uniform) {
  double used = 0;
  for (std::int64_t successes = 0;; ++successes) {
    used += std::ceil(std::log(uniform.next()) / std::log1p(-p));
    if (!(used <= trials)) return static_cast<double>(successes);
  }
}

// What Stirling's formula lacks of log(k!).
double stirling_tail(double k) {
  if (k <= 9) {
    k = std::floor(k);
    return log_factorial(k) - ((k + 0.5) * std::log(k + 1)) + (k + 1) -
           (0.5 * std::log(2 * std::numbers::pi));
  }
  const double square = (k + 1) * (k + 1);
  return ((1.0 / 12) - (((1.0 / 360) - (1.0 / 1260 / square)) / square)) / (k + 1);
}

double binomial_by_rejection(double n, double p, DoubleDraws& uniform) {
  const double stddev = std::sqrt(n * p * (1 - p));
  const double b = 1.15 + (2.53 * stddev);
  const double a = -0.0873 + (0.0248 * b) + (0.01 * p);
  const double alpha = (2.83 + (5.1 / b)) * stddev;
  const double odds = p / (1 - p);
  const double m = std::floor((n + 1) * p);
  while (true) {
    const double u = uniform.next() - 0.5;
    const double v = uniform.next();
    const double us = 0.5 - std::abs(u);
    const double k = std::floor((((2 * a / us) + b) * u) + ((n * p) + 0.5));
    if (us >= 0.07 && v <= 0.92 - (4.2 / b)) return k;
    if (k < 0 || k > n) continue;
    const double bound = ((m + 0.5) * std::log((m + 1) / (odds * (n - m + 1)))) +
                         ((n + 1) * std::log((n - m + 1) / (n - k + 1))) +
                         ((k + 0.5) * std::log(odds * (n - k + 1) / (k + 1))) + stirling_tail(m) +
                         stirling_tail(n - m) - stirling_tail(k) - stirling_tail(n - k);
    if (std::log(v * alpha / ((a / (us * us)) + b)) <= bound) return k;
  }
}

// Counts whichever of successes and failures is rarer. The method is chosen in the inputs' own
// precision, as TensorFlow's is.
template <class T>
double draw_binomial(double trials, double p, const RandomBlocks& blocks, std::uint64_t number) {
  constexpr std::uint64_t kBlocksForWaiting = 42;
  if (trials <= 0 || p <= 0) return 0;
  if (p >= 1) return trials;
  if (std::isnan(trials) || std::isnan(p)) return std::numeric_limits<double>::quiet_NaN();
  const T rarer = p <= 0.5 ? static_cast<T>(p) : 1 - static_cast<T>(p);
  const bool few = static_cast<T>(trials) * rarer < kSmallMean;
  std::uint64_t block = number * (few ? kBlocksForWaiting : kBlocksPerNumber);
  DoubleDraws uniform(blocks, block);
  const double count = few ? binomial_by_waiting(trials, rarer, uniform)
                           : binomial_by_rejection(trials, rarer, uniform);
  return p <= 0.5 ? count : trials - count;
}

double highest_count(DType dtype) {
  if (dtype == DType::kFloat16) return 65504;
  if (dtype == DType::kInt32) return std::numeric_limits<std::int32_t>::max();
  if (dtype == DType::kInt64) return 0x1p63;
  return dtype == DType::kFloat64 ? std::numeric_limits<double>::max()
                                  : std::numeric_limits<float>::max();
}

void infer_counts(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kCountDTypes);
  context.add_output(dtype, samples_shape(context));
}

// The first RandomPoisson gives its counts the dtype of the rates.
void infer_counts_like_rates(InferContext& context) {
  context.add_output(context.dtype(1), samples_shape(context));
}

Kernel prepare_poisson(PrepareContext& context) {
  const BatchParameter rates(context, layout_of(context.op()).parameters, batch_shape(context));
  return [rates, grid = SampleGrid(context), source = block_source(context),
          highest = highest_count(context.output_dtype(0))](RunContext& run) {
    const RandomBlocks blocks = source(run, grid.size() * kBlocksPerNumber);
    grid.fill(run, [&](std::int64_t member, std::uint64_t number) {
      return draw_poisson(rates.at(run, member), highest, blocks, number * kBlocksPerNumber);
    });
  };
}

Kernel prepare_binomial(PrepareContext& context) {
  const int first = layout_of(context.op()).parameters;
  const BatchParameter trials(context, first, batch_shape(context));
  const BatchParameter probabilities(context, first + 1, batch_shape(context));
  const auto draw =
      dispatch<kFloats>(context.dtype(first), []<class T>() { return &draw_binomial<T>; });
  const SampleGrid grid(context);
  // How far TensorFlow moves a generator: 50 numbers for each sample, and 150 for each member.
  const std::uint64_t reserved =
      ((50 * kBlocksPerNumber) * grid.size()) + ((150 * kBlocksPerNumber) * grid.batch());
  return [=, source = block_source(context)](RunContext& run) {
    const RandomBlocks blocks = source(run, 0);
    grid.fill(run, [&](std::int64_t member, std::uint64_t number) {
      return draw(trials.at(run, member), probabilities.at(run, member), blocks, number);
    });
    source(run, reserved);  // Only now, so that a failure leaves the generator as it was.
  };
}

}  // namespace

void register_count_draw_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const SamplerLayout& layout, std::vector<Param> inputs,
                       const Attrs& defaults, PrepareFn prepare) {
    add_sampler(registry, {.name = name,
                           .layout = layout,
                           .inputs = std::move(inputs),
                           .attrs = {"dtype"},
                           .defaults = defaults,
                           .infer = infer_counts,
                           .prepare = prepare});
  };
  const SamplerLayout stateless{.seeding = Seeding::kSeed, .seed = 1, .parameters = 2};
  const Attrs int64 = {{"dtype", DType::kInt64}};
  const Param floats = input("T", kFloats);
  add_sampler(registry, {.name = "RandomPoisson",
                         .layout = {.parameters = 1},
                         .inputs = {shape_input("S"), input("dtype", kFloats)},
                         .infer = infer_counts_like_rates,
                         .prepare = prepare_poisson});
  add("RandomPoissonV2", {.parameters = 1}, {shape_input("S"), input("R", kFloats | kIndices)},
      int64, prepare_poisson);
  add("StatelessRandomPoisson", stateless,
      {shape_input("T"), kSeedInput, input("Rtype", kFloats | kIndices)}, {}, prepare_poisson);
  add("StatelessRandomBinomial", stateless, {shape_input("S"), kSeedInput, floats, floats}, int64,
      prepare_binomial);
  add("StatefulRandomBinomial", {.seeding = Seeding::kVariable, .shape = 2, .parameters = 3},
      {kStateInput, input(DType::kInt64), shape_input("S"), floats, floats}, int64,
      prepare_binomial);
}

namespace ops {

Output random_poisson(const Operand& shape, const Operand& rate,
                      const RandomPoissonOptions& options, Location where) {
  const Composite composite("random_poisson", {shape, rate}, where);
  return add_tensor("RandomPoissonV2", {shape, rate},
                    seed_attrs(composite.graph(), options.seed).set("dtype", options.dtype),
                    options.name);
}

Output stateless_random_poisson(const Operand& shape, const Operand& seed, const Operand& rate,
                                const StatelessCountOptions& options, Location where) {
  return add_tensor("StatelessRandomPoisson", {shape, seed, rate}, {{"dtype", options.dtype}},
                    options.name, where);
}

Output stateless_random_binomial(const Operand& shape, const Operand& seed, const Operand& counts,
                                 const Operand& probs, const StatelessCountOptions& options,
                                 Location where) {
  return add_tensor("StatelessRandomBinomial", {shape, seed, counts, probs},
                    {{"dtype", options.dtype}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
