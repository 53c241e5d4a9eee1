// RandomUniform, RandomUniformInt, RandomStandardNormal and TruncatedNormal.
#include <algorithm>
#include <cmath>
#include <type_traits>

#include "kiln/ops/math.h"
#include "kiln/ops/random.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/random/draws.h"
#include "ops/random/stream.h"

namespace kiln {
namespace {

constexpr double kUniformCycles = 20;  // For a group.
constexpr double kNormalCycles = 200;

// float16 and bfloat16 take a word each, and are made as float32.
template <class T>
using MadeAs = std::conditional_t<(sizeof(T) < sizeof(float)), float, T>;

// The last group may be cut short.
template <class T, std::size_t kSize, class Result>
void store_group(const std::array<T, kSize>& group, std::int64_t index, std::int64_t count,
                 Result* result) {
  const std::int64_t first = index * std::ssize(group);
  const auto convert = [](T number) { return static_cast<Result>(number); };
  if (count - first >= std::ssize(group)) {
    std::transform(group.begin(), group.end(), result + first, convert);
  } else {
    std::transform(group.begin(), group.begin() + (count - first), result + first, convert);
  }
}

// Fills output 0 with the groups that `convert` makes from the words of successive blocks.
template <class T, class Convert>
void fill(RunContext& run, const RandomBlocks& blocks, std::int64_t count, double cycles,
          const Convert& convert) {
  T* result = run.output<T>(0);
  const auto fill_groups = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    constexpr std::int64_t kBatch = 128;
    std::uint32_t words[kBatch * kPhiloxWords];
    for (std::int64_t first = begin; first < end; first += kBatch) {
      const std::int64_t batch = std::min(kBatch, end - first);
      blocks.generate(first, batch, words);
      for (std::int64_t i = 0; i < batch; ++i) {
        store_group(convert(words + (i * kPhiloxWords)), first + i, count, result);
      }
    }
  };
  run.parallel_ranges(divide_up(count, kGroupSize<MadeAs<T>>), cycles, fill_groups);
}

// A narrow float takes as many low bits as its mantissa has, so that none rounds up to 1.
template <class T>
RandomGroup<MadeAs<T>> unit_group(const std::uint32_t* words) {
  if constexpr (std::is_same_v<T, MadeAs<T>>) {
    return uniform_group<T>(words);
  } else {
    constexpr std::uint32_t kSteps = std::is_same_v<T, Float16> ? 1024 : 128;
    RandomGroup<float> group;
    for (int i = 0; i < kPhiloxWords; ++i)
      group[i] = static_cast<float>(words[i] % kSteps) / kSteps;
    return group;
  }
}

template <class T>
RandomGroup<T> integer_group(const std::uint32_t* words, T low, T high) {
  using Bits = std::make_unsigned_t<T>;
  const Bits range = static_cast<Bits>(high) - static_cast<Bits>(low);
  RandomGroup<T> group;
  for (int i = 0; i < kGroupSize<T>; ++i, words += kWordsPer<T>) {
    Bits bits = words[0];
    if constexpr (kWordsPer<T> == 2) bits |= Bits{words[1]} << 32;
    group[i] = static_cast<T>(static_cast<Bits>(low) + (bits % range));
  }
  return group;
}

// Draws normal numbers until enough lie between -2 and 2. That takes an unknown number of words, so
// each group reads its own range of blocks.
template <class T>
RandomGroup<T> truncated_group(const RandomBlocks& blocks, std::int64_t index) {
  RandomWords words(blocks, index * (kGroupSize<T> * kBlocksPerNumber / kPhiloxWords));
  RandomGroup<T> group;
  for (int filled = 0; filled < kGroupSize<T>;) {
    T pair[2] = {unit_interval<T>(words), unit_interval<T>(words)};
    box_muller(pair[0], pair[1]);
    for (const T value : pair) {
      if (std::abs(value) < 2 && filled < kGroupSize<T>) group[filled++] = value;
    }
  }
  return group;
}

template <class T>
void fill_truncated(RunContext& run, const RandomBlocks& blocks, std::int64_t count) {
  run.parallel_ranges(divide_up(count, kGroupSize<MadeAs<T>>), kNormalCycles,
                      [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                        for (std::int64_t i = begin; i < end; ++i) {
                          store_group(truncated_group<MadeAs<T>>(blocks, i), i, count,
                                      run.output<T>(0));
                        }
                      });
}

template <class T>
void fill_floats(RunContext& run, FloatDistribution distribution, const RandomBlocks& blocks,
                 std::int64_t count) {
  if (distribution == FloatDistribution::kUniform) {
    fill<T>(run, blocks, count, kUniformCycles,
            [](const std::uint32_t* words) { return unit_group<T>(words); });
  } else if (distribution == FloatDistribution::kNormal) {
    fill<T>(run, blocks, count, kNormalCycles,
            [](const std::uint32_t* words) { return normal_group<MadeAs<T>>(words); });
  } else {
    fill_truncated<T>(run, blocks, count);
  }
}

void infer_floats(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kRandomFloats);
  with_rank(context.shape(0), 1, "the shape");
  context.add_output(dtype, context.shape_from(0));
}

void infer_integers(InferContext& context) {
  with_rank(context.shape(0), 1, "the shape");
  with_rank(context.shape(1), 0, "minval");
  with_rank(context.shape(2), 0, "maxval");
  context.add_output(context.dtype(1), context.shape_from(0));
}

template <FloatDistribution kDistribution>
Kernel prepare_floats(PrepareContext& context) {
  return random_floats_kernel(context, kDistribution, node_stream(context));
}

Kernel prepare_integers(PrepareContext& context) {
  return random_integers_kernel(context, /*minval_input=*/1, node_stream(context));
}

// The builders add the nodes that TensorFlow 1 adds, in its order, because the seed of a node
// that is given none is the number of nodes before it.
Output add_normal(const char* what, const char* type, const Graph& graph, const Operand& shape,
                  const ops::RandomNormalOptions& options, Location where) {
  const Composite composite(graph, what, {shape, options.mean, options.stddev}, options.name,
                            where);
  const Output sizes = composite.tensor(shape, DType::kInt32);
  const Output mean = composite.tensor(options.mean, options.dtype);
  const Output stddev = composite.tensor(options.stddev, options.dtype);
  const Output standard = add_tensor(
      type, {sizes}, seed_attrs(composite.graph(), options.seed).set("dtype", options.dtype));
  return composite.result(ops::add(ops::multiply(standard, stddev), mean));
}

}  // namespace

Kernel random_floats_kernel(const PrepareContext& context, FloatDistribution distribution,
                            const BlockSource& source) {
  const std::int64_t count = context.output_shape(0).num_elements();
  const auto fill_output =
      dispatch<kRandomFloats>(context.output_dtype(0), []<class T>() { return &fill_floats<T>; });
  return [=](RunContext& run) {
    fill_output(run, distribution, source(run, count * kBlocksPerNumber), count);
  };
}

Kernel random_integers_kernel(const PrepareContext& context, int minval_input,
                              const BlockSource& source) {
  const std::int64_t count = context.output_shape(0).num_elements();
  if (count == 0) return {};
  return dispatch<kIndices>(context.output_dtype(0), [&]<class T>() -> Kernel {
    return [=](RunContext& run) {
      const T low = *run.input<T>(minval_input);
      const T high = *run.input<T>(minval_input + 1);
      require(low < high, "Need minval < maxval, got ", low, " >= ", high);
      fill<T>(run, source(run, count * kBlocksPerNumber), count, 2 * kUniformCycles,
              [=](const std::uint32_t* words) { return integer_group(words, low, high); });
    };
  });
}

void register_distribution_ops(OpRegistry& registry) {
  const Param shape = input("T", kIndices).at_plan_time();
  const auto add = [&](const char* name, std::vector<Param> inputs,
                       const std::vector<const char*>& attrs, InferFn infer, PrepareFn prepare,
                       CostFn cost) {
    registry.add({.name = name,
                  .inputs = std::move(inputs),
                  .attrs = attrs,
                  .defaults = unseeded(),
                  .traits = {.stateful = true},
                  .infer = infer,
                  .prepare = prepare,
                  .cost = cost,
                  .gradient = kNoGradient});
  };
  const std::vector<const char*> float_attrs = {"seed", "seed2", "dtype"};
  const CostFn uniform_cost = cost_per_output_element<kOperationsPerWord>;
  const CostFn normal_cost = cost_per_output_element<kOperationsPerNormal>;
  add("RandomUniform", {shape}, float_attrs, infer_floats,
      prepare_floats<FloatDistribution::kUniform>, uniform_cost);
  add("RandomStandardNormal", {shape}, float_attrs, infer_floats,
      prepare_floats<FloatDistribution::kNormal>, normal_cost);
  add("TruncatedNormal", {shape}, float_attrs, infer_floats,
      prepare_floats<FloatDistribution::kTruncatedNormal>, normal_cost);
  const Param bound = input("Tout", kIndices);
  add("RandomUniformInt", {shape, bound, bound}, {"seed", "seed2"}, infer_integers,
      prepare_integers, uniform_cost);
}

namespace ops {

Output random_uniform(const Graph& graph, const Operand& shape, const RandomUniformOptions& options,
                      Location where) {
  const Operand maxval = options.maxval.has_value() ? options.maxval : Operand(1);
  const Composite composite(graph, "random_uniform", {shape, options.minval, maxval}, options.name,
                            where);
  const bool integers = kIndices.contains(options.dtype);
  require(!integers || options.maxval.has_value(), "random_uniform needs a maxval for ",
          options.dtype);
  const Output sizes = composite.tensor(shape, DType::kInt32);
  const Output low = composite.tensor(options.minval, options.dtype);
  const Output high = composite.tensor(maxval, options.dtype);
  require(low.dtype() == options.dtype, "random_uniform's minval must be ", options.dtype,
          ", but is ", low.dtype());
  Attrs attrs = seed_attrs(composite.graph(), options.seed);
  if (integers) return composite.result(add_tensor("RandomUniformInt", {sizes, low, high}, attrs));
  const Output unit = add_tensor("RandomUniform", {sizes}, attrs.set("dtype", options.dtype));
  return composite.result(add(multiply(unit, subtract(high, low)), low));
}

Output random_normal(const Graph& graph, const Operand& shape, const RandomNormalOptions& options,
                     Location where) {
  return add_normal("random_normal", "RandomStandardNormal", graph, shape, options, where);
}

Output truncated_normal(const Graph& graph, const Operand& shape,
                        const RandomNormalOptions& options, Location where) {
  return add_normal("truncated_normal", "TruncatedNormal", graph, shape, options, where);
}

}  // namespace ops
}  // namespace kiln
