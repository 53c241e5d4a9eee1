// Graphs that do not leak, but whose size follows a count of branches or of time steps.
#include <benchmark/benchmark.h>

#include <functional>
#include <string>

#include "bench/blowup/suite.h"
#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

// One run of a graph.
struct Job {
  Output input;
  std::vector<Output> fetches;
};

// The gradients of a cost with a branch for each label.
Job branches(const Graph& graph, std::int64_t labels) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {1024, LabelledNet::kFeatures});
  const Output cost = LabelledNet(graph, labels, 256).cost(x);
  return {x, gradients(cost, graph.trainable_variables())};
}

// The gradient of a recurrent net's last state, in the form that `LastState` builds.
template <Output (RecurrentNet::*LastState)(const Output&) const>
Job recurrent(const Graph& graph, std::int64_t steps) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {steps, 16, RecurrentNet::kUnits});
  const Output last = (RecurrentNet(graph).*LastState)(x);
  return {x, gradients(last, graph.trainable_variables())};
}

// Builds, plans and runs a job once for its size, then times further runs.
void measure(benchmark::State& state, const std::function<Job(const Graph&)>& build,
             const Optimizations& optimizations) {
  const Graph first_graph;  // A process's first graph registers the ops, which must not count
                            // against a model.
  ops::constant(first_graph, 0);
  const double start_mib = resident_mib();
  const Graph graph;
  const Stopwatch building;
  const Job job = build(graph);
  graph.finalize();
  state.counters["build_ms"] = building.seconds() * 1e3;

  Session session(graph, {.threads = 1, .optimizations = optimizations});
  session.initialize();
  const Stopwatch planning;
  Step step = session.prepare({.feeds = {job.input}, .fetches = job.fetches});
  state.counters["plan_ms"] = planning.seconds() * 1e3;

  const Tensor value = noise(job.input.shape());
  step({value});
  for ([[maybe_unused]] auto iteration : state) step({value});
  state.counters["nodes"] = static_cast<double>(graph.node_count());
  state.counters["graph_mib"] = static_cast<double>(graph.bytes()) / kMiB;
  state.counters["session_mib"] = static_cast<double>(session.memory().total()) / kMiB;
  state.counters["growth_mib"] = resident_mib() - start_mib;
}

void add_case(const std::string& name, Job (*build)(const Graph&, std::int64_t), std::int64_t size,
              const Optimizations& optimizations = {}) {
  const auto run = [=](benchmark::State& state) {
    measure(state, [&](const Graph& graph) { return build(graph, size); }, optimizations);
  };
  // A fixed count, so that the case is built only once and its memory is its own.
  benchmark::RegisterBenchmark(("unrolled/" + name + "/" + std::to_string(size)).c_str(), run)
      ->Iterations(3)
      ->Unit(benchmark::kMillisecond);
}

}  // namespace

void register_unrolled() {
  for (const std::int64_t labels : {2, 8, 32}) {
    add_case("cost/scheduled", branches, labels);
    add_case("cost/unscheduled", branches, labels, {.schedule = false});
  }
  for (const std::int64_t steps : {10, 100, 1000}) {
    add_case("recurrent/unrolled", recurrent<&RecurrentNet::unrolled>, steps);
    add_case("recurrent/while_loop", recurrent<&RecurrentNet::looped>, steps);
  }
}

}  // namespace kiln::bench
