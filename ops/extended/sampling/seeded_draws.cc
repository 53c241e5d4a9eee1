// The core's random ops with their seeds as inputs: Stateless*, and Stateful* for
// tf.random.Generator. They add one distribution, of integers with every bit random.
#include <cstring>

#include "kiln/ops/math.h"
#include "kiln/ops/stateless_random.h"
#include "ops/common/builder.h"
#include "ops/extended/sampling/seeding.h"
#include "ops/random/draws.h"

namespace kiln {
namespace {

constexpr DTypeSet kFullIntegers = kIndices | DTypeSet::of({DType::kUInt32, DType::kUInt64});

template <DTypeSet kDTypes>
void infer_draws(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kDTypes);
  context.add_output(dtype, requested_shape(context));
}

void infer_bounded_draws(InferContext& context) {
  const int minval = layout_of(context.op()).parameters;
  with_rank(context.shape(minval), 0, "minval");
  with_rank(context.shape(minval + 1), 0, "maxval");
  context.add_output(context.dtype(minval), requested_shape(context));
}

void infer_seeded_multinomial(InferContext& context) {
  check_seeding(context);
  infer_multinomial(context);
}

void infer_seeded_shuffle(InferContext& context) {
  check_seeding(context);
  infer_like_first_input(context);
}

template <FloatDistribution kDistribution>
Kernel prepare_float_draws(PrepareContext& context) {
  return random_floats_kernel(context, kDistribution, block_source(context));
}

Kernel prepare_bounded_draws(PrepareContext& context) {
  return random_integers_kernel(context, layout_of(context.op()).parameters, block_source(context));
}

// The result is the blocks themselves, as a little-endian machine stores them.
Kernel prepare_full_integers(PrepareContext& context) {
  constexpr std::size_t kBlockBytes = kPhiloxWords * sizeof(std::uint32_t);
  const std::uint64_t count = context.output_shape(0).num_elements();
  const std::size_t bytes = byte_size(context.output_dtype(0), context.output_shape(0));
  return [=, source = block_source(context)](RunContext& run) {
    const RandomBlocks blocks = source(run, count * kBlocksPerNumber);
    const auto whole = static_cast<std::int64_t>(bytes / kBlockBytes);
    run.parallel_ranges(whole, 20, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      blocks.generate(begin, end - begin, run.output<std::uint32_t>(0) + (begin * kPhiloxWords));
    });
    std::uint32_t last[kPhiloxWords];
    blocks.generate(whole, 1, last);
    std::memcpy(run.output(0) + (whole * kBlockBytes), last, bytes % kBlockBytes);
  };
}

Kernel prepare_seeded_multinomial(PrepareContext& context) {
  return multinomial_kernel(context, block_source(context));
}

Kernel prepare_seeded_shuffle(PrepareContext& context) {
  return shuffle_kernel(context, block_source(context));
}

// The ops that are seeded in one way: their first inputs, and their names.
struct DrawFamily {
  SamplerLayout layout;
  std::vector<Param> inputs;
  const char* uniform;
  const char* normal;
  const char* truncated;
  const char* full_integers;
  const char* integers;
};

void add_draw_family(OpRegistry& registry, const DrawFamily& family) {
  const auto add = [&](const char* name, DType dtype, InferFn infer, PrepareFn prepare) {
    add_sampler(registry, {.name = name,
                           .layout = family.layout,
                           .inputs = family.inputs,
                           .attrs = {"dtype"},
                           .defaults = {{"dtype", dtype}},
                           .infer = infer,
                           .prepare = prepare});
  };
  const InferFn floats = infer_draws<kRandomFloats>;
  add(family.uniform, DType::kFloat32, floats, prepare_float_draws<FloatDistribution::kUniform>);
  add(family.normal, DType::kFloat32, floats, prepare_float_draws<FloatDistribution::kNormal>);
  add(family.truncated, DType::kFloat32, floats,
      prepare_float_draws<FloatDistribution::kTruncatedNormal>);
  add(family.full_integers, DType::kUInt64, infer_draws<kFullIntegers>, prepare_full_integers);
  std::vector<Param> inputs = family.inputs;
  inputs.resize(inputs.size() + 2, input("dtype", kIndices));
  add_sampler(registry, {.name = family.integers,
                         .layout = family.layout,
                         .inputs = inputs,
                         .infer = infer_bounded_draws,
                         .prepare = prepare_bounded_draws});
}

Output add_stateless_normal(const char* what, const char* type, const Graph& graph,
                            const Operand& shape, const Operand& seed,
                            const ops::StatelessNormalOptions& options, Location where) {
  const Composite composite(graph, what, {shape, seed, options.mean, options.stddev}, options.name,
                            where);
  const Output standard =
      add_tensor(composite.graph(), type, {shape, seed}, {{"dtype", options.dtype}});
  return composite.result(ops::add(ops::multiply(standard, options.stddev), options.mean));
}

}  // namespace

void register_seeded_draw_ops(OpRegistry& registry) {
  const Param algorithm = input(DType::kInt32);
  add_draw_family(registry, {{.seeding = Seeding::kSeed, .seed = 1, .parameters = 2},
                             {shape_input("T"), kSeedInput},
                             "StatelessRandomUniform",
                             "StatelessRandomNormal",
                             "StatelessTruncatedNormal",
                             "StatelessRandomUniformFullInt",
                             "StatelessRandomUniformInt"});
  add_draw_family(registry, {{.seeding = Seeding::kKeyCounter, .seed = 1, .parameters = 4},
                             {shape_input("Tshape"), kKeyInput, kKeyInput, algorithm},
                             "StatelessRandomUniformV2",
                             "StatelessRandomNormalV2",
                             "StatelessTruncatedNormalV2",
                             "StatelessRandomUniformFullIntV2",
                             "StatelessRandomUniformIntV2"});
  add_draw_family(registry, {{.seeding = Seeding::kVariable, .shape = 2, .parameters = 3},
                             {kStateInput, input(DType::kInt64), shape_input("shape_dtype")},
                             "StatefulUniform",
                             "StatefulStandardNormalV2",
                             "StatefulTruncatedNormal",
                             "StatefulUniformFullInt",
                             "StatefulUniformInt"});
  add_sampler(registry,
              {.name = "StatelessMultinomial",
               .layout = {.seeding = Seeding::kSeed, .seed = 2},
               .inputs = {input("T", kFloats), input(DType::kInt32).at_plan_time(), kSeedInput},
               .attrs = {"output_dtype"},
               .defaults = {{"output_dtype", DType::kInt64}},
               .infer = infer_seeded_multinomial,
               .prepare = prepare_seeded_multinomial,
               .cost = multinomial_cost});
  add_sampler(registry, {.name = "StatelessShuffle",
                         .layout = {.seeding = Seeding::kKeyCounter, .seed = 1},
                         .inputs = {input("T", kByteCopyable), kKeyInput, kKeyInput, algorithm},
                         .infer = infer_seeded_shuffle,
                         .prepare = prepare_seeded_shuffle,
                         .cost = shuffle_cost});
}

namespace ops {

Output stateless_random_uniform(const Graph& graph, const Operand& shape, const Operand& seed,
                                const StatelessUniformOptions& options, Location where) {
  const Operand maxval = options.maxval.has_value() ? options.maxval : Operand(1);
  const Composite composite(graph, "stateless_random_uniform",
                            {shape, seed, options.minval, maxval}, options.name, where);
  const bool integers = kIndices.contains(options.dtype);
  require(!integers || options.maxval.has_value(), "stateless_random_uniform needs a maxval for ",
          options.dtype);
  const Output low = composite.tensor(options.minval, options.dtype);
  const Output high = composite.tensor(maxval, options.dtype);
  require(low.dtype() == options.dtype, "stateless_random_uniform's minval must be ", options.dtype,
          ", but is ", low.dtype());
  if (integers) {
    return composite.result(add_tensor("StatelessRandomUniformInt", {shape, seed, low, high}));
  }
  const Output unit = add_tensor(composite.graph(), "StatelessRandomUniform", {shape, seed},
                                 {{"dtype", options.dtype}});
  return composite.result(add(multiply(unit, subtract(high, low)), low));
}

Output stateless_random_normal(const Graph& graph, const Operand& shape, const Operand& seed,
                               const StatelessNormalOptions& options, Location where) {
  return add_stateless_normal("stateless_random_normal", "StatelessRandomNormal", graph, shape,
                              seed, options, where);
}

Output stateless_truncated_normal(const Graph& graph, const Operand& shape, const Operand& seed,
                                  const StatelessNormalOptions& options, Location where) {
  return add_stateless_normal("stateless_truncated_normal", "StatelessTruncatedNormal", graph,
                              shape, seed, options, where);
}

Output stateless_multinomial(const Operand& logits, const Operand& num_samples, const Operand& seed,
                             const StatelessCountOptions& options, Location where) {
  return add_tensor("StatelessMultinomial", {logits, num_samples, seed},
                    {{"output_dtype", options.dtype}}, options.name, where);
}

Output stateless_shuffle(const Operand& value, const Operand& seed, const OpOptions& options,
                         Location where) {
  const Composite composite("stateless_shuffle", {value, seed}, where);
  const Operation state =
      add_tensor(composite.graph(), "StatelessRandomGetKeyCounterAlg", {seed}).op();
  return add_tensor("StatelessShuffle", {value, state.output(0), state.output(1), state.output(2)},
                    {}, options.name);
}

}  // namespace ops
}  // namespace kiln
