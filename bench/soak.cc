// Runs for long, and shows that memory, threads and open files stay flat. It fails if they do not.
#include <benchmark/benchmark.h>
#include <kiln/io.h>

#include <filesystem>
#include <functional>
#include <iterator>

#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

namespace fs = std::filesystem;

constexpr double kMostGrowthMiB = 1;

bool any_grew = false;

double entries_in(const char* folder) {
  return static_cast<double>(std::distance(fs::directory_iterator(folder), {}));
}

// Takes the first hundredth of the iterations as the warm-up.
void soak(benchmark::State& state, const std::function<void()>& iteration) {
  for (auto i = state.max_iterations / 100; i > 0; --i) iteration();
  const double threads = entries_in("/proc/self/task");
  const double files = entries_in("/proc/self/fd");
  const double resident = resident_mib();
  for ([[maybe_unused]] auto turn : state) iteration();
  state.counters = {{"resident_mib", resident},
                    {"grew_mib", resident_mib() - resident},
                    {"threads", threads},
                    {"more_threads", entries_in("/proc/self/task") - threads},
                    {"more_files", entries_in("/proc/self/fd") - files}};
  const bool flat = state.counters["grew_mib"] < kMostGrowthMiB &&
                    state.counters["more_threads"] <= 0 && state.counters["more_files"] <= 0;
  state.SetLabel(flat ? "flat" : "GREW");
  any_grew = any_grew || !flat;
}

// A training step, with a random op and a shape that depends on data.
struct Training {
  explicit Training(std::int64_t units) : x(input(graph, {4, units})) {
    const Output hidden = ops::relu(ops::matmul(x.tensor, weights(graph, {units, units})));
    const Output noisy = hidden + ops::random_normal(graph, {4, units});
    loss = ops::reduce_sum(ops::square(ops::boolean_mask(noisy, noisy > 0)));
    train = train::Momentum({.learning_rate = 1e-6}).minimize(loss);
    graph.finalize();
  }

  Graph graph;
  Feed x;
  Output loss;
  Operation train;
};

void steps(benchmark::State& state) {
  const Training model(8);
  Session session(model.graph);
  session.initialize();
  Step step = session.prepare({{model.x.tensor}, {model.loss}, {model.train}});
  bool prepared = false;
  soak(state, [&] {
    prepared = !prepared;
    prepared ? step({model.x.value})[0] : session.run(model.loss, {model.x}, {model.train});
  });
}

// Each is large enough to use the session's threads. Every hundredth is saved and loaded too.
void graphs_and_sessions(benchmark::State& state) {
  const fs::path folder = fs::temp_directory_path() / ("kiln-soak-" + std::to_string(getpid()));
  const Tensor large = noise({64, 1024});
  int count = 0;
  soak(state, [&] {
    const Graph graph;
    const Output x = ops::placeholder(graph, DType::kFloat32, large.shape());
    const Output y = ops::matmul(ops::tanh(x), ops::variable(ops::ones(graph, {1024, 4})));
    graph.finalize();
    Session session(graph);
    session.initialize();
    session.run(y, {{x, large}});
    if (count++ % 100 != 0) return;
    const Graph again;
    const Model model = import_model(again, Saver(graph).save(session, folder / "model"));
    Session other(again);
    model.restore(other);
  });
  fs::remove_all(folder);
}

BENCHMARK(steps)->Iterations(10'000'000)->Unit(benchmark::kMicrosecond);
BENCHMARK(graphs_and_sessions)->Iterations(100'000)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  return kiln::bench::any_grew ? 1 : 0;
}
