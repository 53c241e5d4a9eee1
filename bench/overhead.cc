// What Kiln itself costs, on tensors so small that the arithmetic costs nothing.
#include <benchmark/benchmark.h>

#include "bench/models.h"

namespace kiln::bench {
namespace {

// y = x + w, on four floats.
struct Tiny {
  Tiny() {
    graph.finalize();
    session.initialize();
  }

  Graph graph;
  Feed x = input(graph, {4});
  Variable w = weights(graph, {4});
  Output y = x.tensor + w;
  Session session{graph, {.threads = 1}};
};

void prepared_step(benchmark::State& state) {
  Tiny tiny;
  Step step = tiny.session.prepare({.feeds = {tiny.x.tensor}, .fetches = {tiny.y}});
  for ([[maybe_unused]] auto iteration : state) step({tiny.x.value});
}

void run_with_cached_plan(benchmark::State& state) {
  Tiny tiny;
  for ([[maybe_unused]] auto iteration : state) tiny.session.run(tiny.y, {tiny.x});
}

void build_plan_and_run_in_scratch(benchmark::State& state) {
  Tiny tiny;
  for ([[maybe_unused]] auto iteration : state) {
    const Scratch scratch(tiny.graph);
    tiny.session.run(scratch(tiny.x.tensor) + tiny.w, {tiny.x});
  }
}

void write_and_read_variable(benchmark::State& state) {
  Tiny tiny;
  for ([[maybe_unused]] auto iteration : state) {
    tiny.session.write(tiny.w, tiny.x.value);
    tiny.session.read(tiny.w);
  }
}

constexpr int kChainLength = 1000;

Output chain(const Output& x) {
  Output end = x;
  for (int i = 0; i < kChainLength; ++i) end = end + x;
  return end;
}

// The cases below count each node of a chain as an iteration, so their times are for one node.
void build_node(benchmark::State& state) {
  while (state.KeepRunningBatch(kChainLength)) {
    const Graph graph;
    chain(ops::placeholder(graph, DType::kFloat32, {4}));
  }
}

void plan_node(benchmark::State& state) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {4});
  const StepSpec spec = {.feeds = {x}, .fetches = {chain(x)}};
  while (state.KeepRunningBatch(kChainLength)) Session(graph, {.threads = 1}).prepare(spec);
}

void run_node(benchmark::State& state, bool fuse) {
  const Graph graph;
  const Feed x = input(graph, {4});
  const Output end = chain(x.tensor);
  Session session(graph, {.threads = 1, .optimizations = {.fuse = fuse}});
  Step step = session.prepare({.feeds = {x.tensor}, .fetches = {end}});
  while (state.KeepRunningBatch(kChainLength)) step({x.value});
}

BENCHMARK(prepared_step);
BENCHMARK(run_with_cached_plan);
BENCHMARK(build_plan_and_run_in_scratch);
BENCHMARK(write_and_read_variable);
BENCHMARK(build_node);
BENCHMARK(plan_node);
BENCHMARK_CAPTURE(run_node, fused, true);
BENCHMARK_CAPTURE(run_node, unfused, false);

}  // namespace
}  // namespace kiln::bench

BENCHMARK_MAIN();
