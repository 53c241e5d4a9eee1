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

RandomSource::RandomSource(const PrepareContext& context)
    : kernels_(&kernels::table<kernels::PhiloxKernels>()),
      stream_(context.random_stream(context.attrs().get_int("seed"),
                                    context.attrs().get_int("seed2"))) {}

RandomBlocks RandomSource::reserve(std::uint64_t count) const {
  return {*kernels_,
          {.key = stream_->seed,
           .counter_low = stream_->position.fetch_add(count),
           .counter_high = stream_->seed2}};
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
