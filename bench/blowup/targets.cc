// The figures that Kiln holds itself to, each beside its limit.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "bench/blowup/suite.h"
#include "bench/measure.h"

namespace kiln::bench {
namespace {

using Counters = benchmark::UserCounters;

// What `iterations` of a leak add: on the heap, by the graph's own account, and in nodes.
struct Leak {
  double heap;
  double reported;
  double nodes;
};

Leak measure_leak(const Pattern& pattern, std::int64_t iterations) {
  // The first loop pays for what the process sets up once. A closed session holds nothing, so what
  // the longer loop holds beyond the shorter is all in its graph.
  const auto held_after = [&](std::int64_t count) {
    const double before = heap_bytes();
    Loop loop(pattern, Form::kLeaking);
    loop.run_until(count);
    loop.session().close();
    return Leak{heap_bytes() - before, static_cast<double>(loop.graph().bytes()),
                static_cast<double>(loop.graph().node_count())};
  };
  held_after(100);
  const Leak shorter = held_after(1);
  const Leak longer = held_after(1 + iterations);
  return {longer.heap - shorter.heap, longer.reported - shorter.reported,
          longer.nodes - shorter.nodes};
}

double heap_bytes_per_node(Counters& counters) {
  const Leak leak = measure_leak(find_pattern("add"), 100'000);
  counters["reported_per_node"] = leak.reported / leak.nodes;
  return leak.heap / leak.nodes;
}

// All that a user sees: the nodes, the session's cache of plans, and the warning with its callers.
double resident_bytes_per_node(Counters& counters) {
  Loop loop(find_pattern("add"), Form::kLeaking, OnGrowth::kWarn);
  loop.graph().set_warning_handler([&](const std::string&) { counters["warnings"] += 1; });
  loop.run_until(1);
  const double start = resident_mib();
  const std::size_t nodes = loop.graph().node_count();
  loop.run_until(1 + 100'000);
  return (resident_mib() - start) * kMiB / static_cast<double>(loop.graph().node_count() - nodes);
}

double accounting_error_percent(const Pattern& pattern, Counters& counters) {
  const Leak leak = measure_leak(pattern, 1000);
  counters["heap_bytes"] = leak.heap;
  counters["reported_bytes"] = leak.reported;
  return 100 * std::abs(leak.reported - leak.heap) / leak.heap;
}

double median_step_seconds(Loop& loop, int steps) {
  std::vector<double> times(steps);
  for (double& time : times) {
    const Stopwatch stopwatch;
    loop.step();
    time = stopwatch.seconds();
  }
  return median(times);
}

// A loop that has just begun takes turns with one that has run for long, so that a change in the
// machine's speed affects both.
double late_step_over_early_step(Counters& counters) {
  Loop old(find_pattern("add"), Form::kLeaking);
  old.run_until(100'000);
  std::vector<double> early;
  std::vector<double> late;
  for (int round = 0; round < 15; ++round) {
    Loop young(find_pattern("add"), Form::kLeaking);
    young.run_until(75);
    early.push_back(median_step_seconds(young, 50));
    late.push_back(median_step_seconds(old, 50));
  }
  counters["early_us"] = median(early) * 1e6;
  counters["late_us"] = median(late) * 1e6;
  return median(late) / median(early);
}

double growth_mib_after_warm_up(const Pattern& pattern, Form form, Counters& counters) {
  constexpr std::int64_t kWarmUp = 10'000;  // Enough to fill the cache of plans.
  const std::int64_t steps = pattern.name == "add" ? 1'000'000 : 10'000;
  Loop loop(pattern, form);
  loop.run_until(kWarmUp);
  const double start = resident_mib();
  loop.run_until(kWarmUp + steps);
  counters["steps"] = static_cast<double>(steps);
  return resident_mib() - start;
}

// The time to build, finalize and plan a chain of additions.
double chain_seconds(int nodes) {
  const Stopwatch stopwatch;
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {16});
  Output end = x;
  for (int i = 0; i < nodes; ++i) end = end + x;
  graph.finalize();
  Session session(graph, {.threads = 1});
  const Step step = session.prepare({.feeds = {x}, .fetches = {end}});
  return stopwatch.seconds();
}

double long_chain_over_short_chain(Counters& counters) {
  std::vector<double> shorter;
  std::vector<double> longer;
  for (int round = 0; round < 3; ++round) {
    shorter.push_back(chain_seconds(100'000));
    longer.push_back(chain_seconds(1'000'000));
  }
  counters["short_seconds"] = median(shorter);
  counters["long_seconds"] = median(longer);
  return median(longer) / median(shorter);
}

}  // namespace

void add_target(const std::string& name, double limit,
                const std::function<double(Counters&)>& measure) {
  const auto run = [=](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) {
      const double figure = measure(state.counters);
      state.counters["figure"] = figure;
      state.counters["limit"] = limit;
      state.SetLabel(figure < limit ? "met" : "MISSED");
    }
  };
  benchmark::RegisterBenchmark(("target/" + name).c_str(), run)
      ->Iterations(1)
      ->Unit(benchmark::kSecond);
}

void register_targets() {
  add_target("heap_bytes_per_node", 300, heap_bytes_per_node);
  add_target("resident_bytes_per_node", 300, resident_bytes_per_node);
  add_target("step_100000_over_step_100", 1.5, late_step_over_early_step);
  add_target("chain_1000000_over_chain_100000", 15, long_chain_over_short_chain);
  for (const Pattern& pattern : patterns()) {
    const std::string name(pattern.name);
    for (const Form form : pattern.forms) {
      if (form == Form::kLeaking) {
        add_target("graph_bytes_error_percent/" + name, 20,
                   [&](Counters& counters) { return accounting_error_percent(pattern, counters); });
      } else {
        add_target("growth_mib/" + name + "/" + std::string(name_of(form)), 1,
                   [&pattern, form](Counters& counters) {
                     return growth_mib_after_warm_up(pattern, form, counters);
                   });
      }
    }
  }
}

}  // namespace kiln::bench
