#include "ops/random/stream.h"

#include <limits>

#include "kiln/ops/state.h"
#include "ops/kernels/isa.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

constexpr std::int64_t kDefaultGraphSeed = 87654321;
constexpr std::int64_t kSeedModulus = std::numeric_limits<std::int32_t>::max();

std::int64_t truncate_seed(std::int64_t seed) {
  return ((seed % kSeedModulus) + kSeedModulus) % kSeedModulus;
}

std::int64_t implicit_op_seed(const Graph& graph) {
  if (!HandleAccess::store(graph)->is_scratch()) {
    return static_cast<std::int64_t>(graph.node_count());
  }
  // Every scratch counts its nodes from zero, but no two nodes ever have the same serial.
  const Operation marker = ops::no_op(graph, {.name = "seed"});
  return static_cast<std::int64_t>(HandleAccess::resolve(marker).edge.node->serial);
}

}  // namespace

RandomBlocks::RandomBlocks(const kernels::PhiloxState& start)
    : kernels_(&kernels::table<kernels::PhiloxKernels>()), start_(start) {}

void RandomBlocks::generate(std::uint64_t first, std::int64_t count, std::uint32_t* words) const {
  const kernels::PhiloxState state = advanced(start_, first);
  // The loop counts only in the counter's low half, so it is started again where that wraps.
  const bool wraps = advanced(state, count).counter_high != state.counter_high;
  const auto before = wraps ? static_cast<std::int64_t>(-state.counter_low) : count;
  kernels_->generate(state, before, words);
  if (wraps) {
    kernels_->generate(advanced(state, before), count - before, words + (before * kPhiloxWords));
  }
}

BlockSource node_stream(const PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  return [stream = context.random_stream(attrs.get_int("seed"), attrs.get_int("seed2"))](
             RunContext& /*run*/, std::uint64_t count) {
    return RandomBlocks({.key = stream->seed,
                         .counter_low = stream->position.fetch_add(count),
                         .counter_high = stream->seed2});
  };
}

Attrs unseeded() { return {{"seed", 0}, {"seed2", 0}}; }

Attrs seed_attrs(const Graph& graph, std::optional<std::int64_t> op_seed) {
  const std::optional<std::int64_t> graph_seed = graph.random_seed();
  if (!graph_seed && !op_seed) return unseeded();
  const std::int64_t seed = truncate_seed(graph_seed.value_or(kDefaultGraphSeed));
  const std::int64_t seed2 = truncate_seed(op_seed ? *op_seed : implicit_op_seed(graph));
  // Two zeros would mean no seeds.
  return {{"seed", seed}, {"seed2", seed == 0 && seed2 == 0 ? kSeedModulus : seed2}};
}

}  // namespace kiln
