// RandomUniform, RandomUniformInt, RandomStandardNormal and TruncatedNormal.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "kiln/ops/math.h"
#include "kiln/ops/random.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/random/stream.h"

namespace kiln {
namespace {

// Numbers are made in groups, of as many as one block has words for.
template <class T>
constexpr int kGroupSize = kPhiloxWords / kWordsPer<T>;
template <class T>
using Group = std::array<T, kGroupSize<T>>;

constexpr double kUniformCycles = 20;  // For a group.
constexpr double kNormalCycles = 200;

// For each number, the Box-Muller transform adds about as much arithmetic as the generator does.
constexpr int kNormalOperations = 2 * kOperationsPerWord;

// The last group may be cut short.
template <class T>
void store_group(const Group<T>& group, std::int64_t index, std::int64_t count, T* result) {
  const std::int64_t first = index * kGroupSize<T>;
  if (count - first >= kGroupSize<T>) {
    std::copy(group.begin(), group.end(), result + first);
  } else {
    std::copy_n(group.begin(), count - first, result + first);
  }
}

// Fills output 0 with the groups that `convert` makes from the words of successive blocks.
template <class T, class Convert>
void fill(RunContext& run, const RandomSource& source, std::int64_t count, double cycles,
          const Convert& convert) {
  const RandomBlocks blocks = source.reserve(count * kBlocksPerNumber);
  T* result = run.output<T>(0);
  const auto fill_groups = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    constexpr std::int64_t kBatch = 128;
    std::uint32_t words[kBatch * kPhiloxWords];
    for (std::int64_t first = begin; first < end; first += kBatch) {
      const std::int64_t batch = std::min(kBatch, end - first);
      blocks.generate(first, batch, words);
      for (std::int64_t i = 0; i < batch; ++i) {
        store_group<T>(convert(words + (i * kPhiloxWords)), first + i, count, result);
      }
    }
  };
  run.parallel_ranges(divide_up(count, kGroupSize<T>), cycles, fill_groups);
}

template <class T>
Group<T> uniform_group(const std::uint32_t* words) {
  Group<T> group;
  for (int i = 0; i < kGroupSize<T>; ++i) group[i] = unit_interval<T>(words + (i * kWordsPer<T>));
  return group;
}

template <class T>
Group<T> integer_group(const std::uint32_t* words, T low, T high) {
  using Bits = std::make_unsigned_t<T>;
  const Bits range = static_cast<Bits>(high) - static_cast<Bits>(low);
  Group<T> group;
  for (int i = 0; i < kGroupSize<T>; ++i, words += kWordsPer<T>) {
    Bits bits = words[0];
    if constexpr (kWordsPer<T> == 2) bits |= Bits{words[1]} << 32;
    group[i] = static_cast<T>(static_cast<Bits>(low) + (bits % range));
  }
  return group;
}

// Turns two uniform numbers into two normal ones.
template <class T>
void box_muller(T& first, T& second) {
  const T radius = std::sqrt(-2 * std::log(std::max(first, static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * second);
  first = std::sin(angle) * radius;
  second = std::cos(angle) * radius;
}

template <class T>
Group<T> normal_group(const std::uint32_t* words) {
  Group<T> group = uniform_group<T>(words);
  for (int i = 0; i < kGroupSize<T>; i += 2) box_muller(group[i], group[i + 1]);
  return group;
}

// Draws normal numbers until enough lie between -2 and 2. That takes an unknown number of words, so
// each group reads its own range of blocks.
template <class T>
Group<T> truncated_group(const RandomBlocks& blocks, std::int64_t index) {
  RandomWords words(blocks, index * (kGroupSize<T> * kBlocksPerNumber / kPhiloxWords));
  Group<T> group;
  for (int filled = 0; filled < kGroupSize<T>;) {
    T pair[2] = {unit_interval<T>(words), unit_interval<T>(words)};
    box_muller(pair[0], pair[1]);
    for (const T value : pair) {
      if (std::abs(value) < 2 && filled < kGroupSize<T>) group[filled++] = value;
    }
  }
  return group;
}

void infer_floats(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kFloats);
  with_rank(context.shape(0), 1, "the shape");
  context.add_output(dtype, context.shape_from(0));
}

void infer_integers(InferContext& context) {
  with_rank(context.shape(0), 1, "the shape");
  with_rank(context.shape(1), 0, "minval");
  with_rank(context.shape(2), 0, "maxval");
  context.add_output(context.dtype(1), context.shape_from(0));
}

template <bool kNormal>
Kernel prepare_floats(PrepareContext& context) {
  const std::int64_t count = context.output_shape(0).num_elements();
  return dispatch<kFloats>(context.output_dtype(0), [&]<class T>() -> Kernel {
    return [count, source = RandomSource(context)](RunContext& run) {
      fill<T>(run, source, count, kNormal ? kNormalCycles : kUniformCycles,
              [](const std::uint32_t* words) {
                return kNormal ? normal_group<T>(words) : uniform_group<T>(words);
              });
    };
  });
}

Kernel prepare_integers(PrepareContext& context) {
  const std::int64_t count = context.output_shape(0).num_elements();
  if (count == 0) return {};
  return dispatch<kIndices>(context.output_dtype(0), [&]<class T>() -> Kernel {
    return [count, source = RandomSource(context)](RunContext& run) {
      const T low = *run.input<T>(1);
      const T high = *run.input<T>(2);
      require(low < high, "Need minval < maxval, got ", low, " >= ", high);
      fill<T>(run, source, count, 2 * kUniformCycles,
              [=](const std::uint32_t* words) { return integer_group(words, low, high); });
    };
  });
}

Kernel prepare_truncated(PrepareContext& context) {
  const std::int64_t count = context.output_shape(0).num_elements();
  return dispatch<kFloats>(context.output_dtype(0), [&]<class T>() -> Kernel {
    return [count, source = RandomSource(context)](RunContext& run) {
      const RandomBlocks blocks = source.reserve(count * kBlocksPerNumber);
      run.parallel_ranges(divide_up(count, kGroupSize<T>), kNormalCycles,
                          [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                            for (std::int64_t i = begin; i < end; ++i) {
                              store_group<T>(truncated_group<T>(blocks, i), i, count,
                                             run.output<T>(0));
                            }
                          });
    };
  });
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
  const CostFn normal_cost = cost_per_output_element<kNormalOperations>;
  add("RandomUniform", {shape}, float_attrs, infer_floats, prepare_floats<false>, uniform_cost);
  add("RandomStandardNormal", {shape}, float_attrs, infer_floats, prepare_floats<true>,
      normal_cost);
  add("TruncatedNormal", {shape}, float_attrs, infer_floats, prepare_truncated, normal_cost);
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
