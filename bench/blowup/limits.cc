// What a training step costs in time when its working memory is cut to a share of what it would
// take.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <limits>
#include <string>

#include "bench/blowup/suite.h"
#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

using Net = Output (*)(const Output& x);

Output residual_blocks(const Output& x, int count) {
  Output h = x;
  for (int block = 0; block < count; ++block) {
    const Output wide = ops::tanh(layers::dense(h, 256));
    h = h + 0.1F * layers::dense(block % 8 != 0 ? wide : ops::dropout(wide, 0.1F), 128);
  }
  return h;
}

Output deep_net(const Output& x) { return residual_blocks(x, 48); }

// A gated recurrent net, for 1,000 steps on 64 of the rows.
Output long_loop(const Output& x) {
  const Output rows = ops::reshape(x, {-1, 64, 128});
  const auto step = [&](const ops::LoopValues& values) {
    const Output both = ops::concat({ops::gather(rows, values[0] % 64), values[1]}, 1);
    const Output gate = ops::sigmoid(layers::dense(both, 128));
    const Output next = ops::tanh(layers::dense(both, 128));
    return ops::LoopValues{values[0] + 1, gate * values[1] + (1 - gate) * next};
  };
  return ops::while_loop([](const ops::LoopValues& values) { return values[0] < 1000; }, step,
                         {ops::constant(x.graph(), 0), rows[0]})[1];
}

StepSpec training_step(const Output& x, const Output& y) {
  const Output loss = ops::reduce_mean(y * y);
  return {.feeds = {x},
          .fetches = {loss},
          .targets = {train::Momentum({.learning_rate = 1e-4}).minimize(loss)}};
}

double seconds_of(Step& step, const Tensor& rows) {
  const Stopwatch stopwatch;
  step({rows});
  return stopwatch.seconds();
}

// The fastest of some steps under the limit, over the fastest without one. The two take turns.
double time_within(Net net, double share, benchmark::UserCounters& counters) {
  const Graph graph;
  const Feed rows = input(graph, {4096, 128});
  const StepSpec spec = training_step(rows.tensor, net(rows.tensor));
  graph.finalize();

  Session free(graph);
  free.initialize();
  Step free_step = free.prepare(spec);
  free_step({rows.value});
  const SessionMemory held = free.memory();
  const auto working = static_cast<std::size_t>(share * static_cast<double>(held.arenas));
  Session tight(graph, {.memory_limit = held.total() - held.arenas + working});
  tight.initialize();
  Step tight_step = tight.prepare(spec);

  double free_seconds = std::numeric_limits<double>::infinity();
  double tight_seconds = free_seconds;
  for (int round = 0; round < 10; ++round) {
    free_seconds = std::min(free_seconds, seconds_of(free_step, rows.value));
    tight_seconds = std::min(tight_seconds, seconds_of(tight_step, rows.value));
  }
  counters["free_mib"] = static_cast<double>(held.arenas) / kMiB;
  counters["working_mib"] = static_cast<double>(tight.memory().arenas) / kMiB;
  counters["free_ms"] = free_seconds * 1e3;
  return tight_seconds / free_seconds;
}

// The time to plan a very deep net for a quarter of its peak, over the time to plan it as it is.
double planning_within(int blocks, benchmark::UserCounters& counters) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {1024, 128});
  const StepSpec spec = training_step(x, residual_blocks(x, blocks));
  const Stopwatch free;
  const std::size_t peak = Session(graph).prepare(spec).peak_memory().bytes;
  const double free_seconds = counters["free_seconds"] = free.seconds();
  std::size_t variables = 0;
  for (const Variable& variable : graph.global_variables()) {
    variables += variable.shape().num_elements() * sizeof(float);
  }
  const Stopwatch tight;
  Session(graph, {.memory_limit = variables + (peak / 4)}).prepare(spec);
  return tight.seconds() / free_seconds;
}

void add_model(const std::string& name, Net net) {
  for (const int percent : {90, 75, 50, 35, 25, 18, 12}) {
    const auto run = [=](benchmark::State& state) {
      for ([[maybe_unused]] auto iteration : state) {
        state.counters["time_ratio"] = time_within(net, percent / 100.0, state.counters);
      }
    };
    benchmark::RegisterBenchmark(("limit/" + name + "/" + std::to_string(percent)).c_str(), run)
        ->Iterations(1);
  }
  add_target("time_in_a_quarter_of_the_memory/" + name, 1.4,
             [=](benchmark::UserCounters& counters) { return time_within(net, 0.25, counters); });
}

}  // namespace

void register_limits() {
  add_model("deep_net", deep_net);
  add_model("long_loop", long_loop);
  for (const int blocks : {60, 600, 6000}) {
    add_target(
        "planning_for_a_quarter_of_the_memory/" + std::to_string(blocks), 2,
        [=](benchmark::UserCounters& counters) { return planning_within(blocks, counters); });
  }
}

}  // namespace kiln::bench
