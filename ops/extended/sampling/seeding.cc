// Also holds the ops that only work on keys and counters: StatelessRandomGetKeyCounter and its
// relatives, RngSkip and RngReadAndSkip.
#include "ops/extended/sampling/seeding.h"

#include <any>

#include "ops/common/cost_rules.h"
#include "ops/common/index_view.h"

namespace kiln {
namespace {

// TensorFlow's numbers for its algorithms. The one between, ThreeFry, it has only under XLA.
constexpr std::int32_t kPhiloxAlgorithm = 1;
constexpr std::int32_t kAutomaticAlgorithm = 3;

// A generator's state is the counter's low and high halves, and then the key.
constexpr std::int64_t kStateSize = 3;

void check_algorithm(std::int64_t algorithm) {
  require(algorithm == kPhiloxAlgorithm || algorithm == kAutomaticAlgorithm,
          "Unsupported algorithm id: ", algorithm, ". Only Philox runs on a CPU");
}

// One block of Philox under a fixed key, so that similar seeds give unrelated numbers.
kernels::PhiloxState scrambled(const IndexView& seed) {
  constexpr std::uint64_t kScramblingKey = 0x02461E293EC8F720;
  const RandomBlocks blocks(
      {kScramblingKey, static_cast<std::uint64_t>(seed[0]), static_cast<std::uint64_t>(seed[1])});
  std::uint32_t words[kPhiloxWords];
  blocks.generate(0, 1, words);
  return {.key = words[0] | (std::uint64_t{words[1]} << 32),
          .counter_low = 0,
          .counter_high = words[2] | (std::uint64_t{words[3]} << 32)};
}

// Moves the generator in input 0 on, and returns where it was. Input 1 is its algorithm.
kernels::PhiloxState skip_blocks(RunContext& run, DType algorithm, std::uint64_t blocks) {
  check_algorithm(IndexView(algorithm, run.input(1))[0]);
  auto* state = run.variable<std::uint64_t>(0);
  const kernels::PhiloxState before{state[2], state[0], state[1]};
  const kernels::PhiloxState after = advanced(before, blocks);
  state[0] = after.counter_low;
  state[1] = after.counter_high;
  return before;
}

void require_min_length(const Shape& shape, std::int64_t length, std::string_view what) {
  const std::int64_t actual = with_rank(shape, 1, what)[0];
  require(actual == kAny || actual >= length, what, " must have at least ", length,
          " elements, but has ", actual);
}

void infer_algorithm(InferContext& context) {
  context.add_constant_output(Tensor::scalar(kPhiloxAlgorithm));
}

template <bool kWithAlgorithm>
void infer_key_counter(InferContext& context) {
  check_seeding(context);
  context.add_output(DType::kUInt64, {1});
  context.add_output(DType::kUInt64, {2});
  if (kWithAlgorithm) context.add_output(DType::kInt32, {});
}

Kernel prepare_key_counter(PrepareContext& context) {
  return [dtype = context.dtype(0), outputs = context.output_count()](RunContext& run) {
    const kernels::PhiloxState state = scrambled(IndexView(dtype, run.input(0)));
    *run.output<std::uint64_t>(0) = state.key;
    run.output<std::uint64_t>(1)[0] = state.counter_low;
    run.output<std::uint64_t>(1)[1] = state.counter_high;
    if (outputs > 2) *run.output<std::int32_t>(2) = kPhiloxAlgorithm;
  };
}

template <bool kReads>
void infer_skip(InferContext& context) {
  check_seeding(context);
  with_rank(context.shape(2), 0, "delta");
  if (kReads) context.add_output(DType::kInt64, {kStateSize});
}

template <bool kReads>
Kernel prepare_skip(PrepareContext& context) {
  return [algorithm = context.dtype(1)](RunContext& run) {
    const kernels::PhiloxState before =
        skip_blocks(run, algorithm, *run.input<std::uint64_t>(2) * kBlocksPerNumber);
    if (!kReads) return;
    auto* state = run.output<std::uint64_t>(0);
    state[0] = before.counter_low;
    state[1] = before.counter_high;
    state[2] = before.key;
  };
}

}  // namespace

void add_sampler(OpRegistry& registry, const SamplerDef& sampler) {
  OpDef op{.name = sampler.name,
           .inputs = sampler.inputs,
           .attrs = sampler.attrs,
           .defaults = sampler.defaults,
           .infer = sampler.infer,
           .prepare = sampler.prepare,
           .cost = sampler.cost,
           .gradient = sampler.gradient,
           .data = sampler.layout};
  if (op.cost == nullptr) op.cost = cost_per_output_element<kOperationsPerNormal>;
  if (sampler.layout.seeding == Seeding::kNode) {
    op.attrs.push_back("seed");
    op.attrs.push_back("seed2");
    op.defaults.add_missing(unseeded());
    op.traits.stateful = true;
  }
  registry.add(std::move(op));
}

const SamplerLayout& layout_of(const OpDef& op) {
  return std::any_cast<const SamplerLayout&>(op.data);
}

void check_seeding(const OpContext& context) {
  const SamplerLayout& layout = layout_of(context.op());
  const int first = layout.seed;
  switch (layout.seeding) {
    case Seeding::kNode:
      break;
    case Seeding::kSeed:
      require(context.shape(first).is_compatible_with({2}), "seed must have shape [2], not ",
              context.shape(first));
      break;
    case Seeding::kKeyCounter:
      require(context.shape(first).is_compatible_with({1}), "key must have shape [1], not ",
              context.shape(first));
      require_min_length(context.shape(first + 1), 2, "the counter");
      with_rank(context.shape(first + 2), 0, "the algorithm");
      break;
    case Seeding::kVariable:
      require_min_length(context.shape(0), kStateSize, "the generator's state");
      with_rank(context.shape(1), 0, "the algorithm");
      break;
  }
}

Shape requested_shape(const OpContext& context) {
  check_seeding(context);
  const int index = layout_of(context.op()).shape;
  with_rank(context.shape(index), 1, "the shape");
  return context.shape_from(index);
}

BlockSource block_source(const PrepareContext& context) {
  const SamplerLayout& layout = layout_of(context.op());
  const int first = layout.seed;
  if (layout.seeding == Seeding::kNode) return node_stream(context);
  if (layout.seeding == Seeding::kSeed) {
    return [first, dtype = context.dtype(first)](RunContext& run, std::uint64_t /*count*/) {
      return RandomBlocks(scrambled(IndexView(dtype, run.input(first))));
    };
  }
  if (layout.seeding == Seeding::kKeyCounter) {
    return [first](RunContext& run, std::uint64_t /*count*/) {
      check_algorithm(*run.input<std::int32_t>(first + 2));
      const auto* counter = run.input<std::uint64_t>(first + 1);
      return RandomBlocks({*run.input<std::uint64_t>(first), counter[0], counter[1]});
    };
  }
  return [algorithm = context.dtype(1)](RunContext& run, std::uint64_t count) {
    return RandomBlocks(skip_blocks(run, algorithm, count));
  };
}

void register_seeding_ops(OpRegistry& registry) {
  const CostFn one_block = [](const SizedContext& /*context*/) -> double {
    return kPhiloxWords * kOperationsPerWord;
  };
  const auto add = [&](const char* name, Seeding seeding, std::vector<Param> inputs, InferFn infer,
                       PrepareFn prepare) {
    add_sampler(registry, {.name = name,
                           .layout = {.seeding = seeding},
                           .inputs = std::move(inputs),
                           .infer = infer,
                           .prepare = prepare,
                           .cost = one_block});
  };
  registry.add(
      {.name = "StatelessRandomGetAlg", .infer = infer_algorithm, .gradient = kNoGradient});
  add("StatelessRandomGetKeyCounter", Seeding::kSeed, {kSeedInput}, infer_key_counter<false>,
      prepare_key_counter);
  add("StatelessRandomGetKeyCounterAlg", Seeding::kSeed, {kSeedInput}, infer_key_counter<true>,
      prepare_key_counter);
  add("RngSkip", Seeding::kVariable, {kStateInput, input(DType::kInt64), input(DType::kInt64)},
      infer_skip<false>, prepare_skip<false>);
  add("RngReadAndSkip", Seeding::kVariable,
      {kStateInput, input(DType::kInt32), input(DType::kUInt64)}, infer_skip<true>,
      prepare_skip<true>);
}

}  // namespace kiln
