// What import, gradients, planning and running cost at ten times a graph's size, as a ratio. The
// first run includes the planning of branches and loop bodies.
#include <benchmark/benchmark.h>
#include <kiln/io.h>

#include <array>
#include <filesystem>

#include "bench/measure.h"
#include "bench/scaling_shapes.h"

namespace kiln::bench {
namespace {

constexpr int kUsualParts = 1000;
constexpr std::array kStages = {"import", "gradients", "planning", "first_run", "run"};

using Build = decltype(ScalingShape::build);

double import_seconds(const Graph& original) {
  const auto file =
      std::filesystem::temp_directory_path() / ("kiln-scaling-" + std::to_string(getpid()));
  export_meta_graph(original, file);
  const Graph copy;
  const Stopwatch stopwatch;
  import_model(copy, file);
  const double seconds = stopwatch.seconds();
  std::filesystem::remove(file);
  return seconds;
}

std::array<double, kStages.size()> stage_seconds(Build build, int parts) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {16, 16});
  const Output loss = ops::reduce_sum(build(x, parts));
  const double imported = import_seconds(graph);
  // The later stages take the original, since a file has a tree of conds in place of a Case.
  const Stopwatch stopwatch;
  const Operation train = train::Adam().minimize(loss);
  const double differentiated = stopwatch.seconds();
  Session session(graph, {.threads = 1});
  Step step = session.prepare({.feeds = {x}, .targets = {train}});
  const double planned = stopwatch.seconds();

  session.initialize();
  const std::vector<Tensor> feeds = {Tensor(DType::kFloat32, {16, 16})};
  const auto run_seconds = [&] {
    const Stopwatch run;
    step(feeds);
    return run.seconds();
  };
  return {imported, differentiated, planned - differentiated, run_seconds(), run_seconds()};
}

void tenfold(benchmark::State& state, Build build) {
  std::array<std::vector<double>, kStages.size()> ratios;
  for ([[maybe_unused]] auto round : state) {
    const auto usual = stage_seconds(build, kUsualParts);
    const auto large = stage_seconds(build, 10 * kUsualParts);
    for (std::size_t i = 0; i < kStages.size(); ++i) ratios[i].push_back(large[i] / usual[i]);
  }
  for (std::size_t i = 0; i < kStages.size(); ++i) state.counters[kStages[i]] = median(ratios[i]);
}

// For counting instructions, which unlike time do not depend on what fits in the caches.
void once(benchmark::State& state, Build build) {
  for ([[maybe_unused]] auto round : state) stage_seconds(build, static_cast<int>(state.range()));
}

void register_all() {
  for (const auto& [shape_name, build] : scaling_shapes()) {
    const std::string name = shape_name;
    benchmark::RegisterBenchmark(("tenfold/" + name).c_str(), tenfold, build)
        ->Iterations(3)
        ->Unit(benchmark::kSecond);
    benchmark::RegisterBenchmark(("once/" + name).c_str(), once, build)
        ->Arg(kUsualParts)
        ->Arg(std::int64_t{10} * kUsualParts)
        ->Iterations(1)
        ->Unit(benchmark::kSecond);
  }
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  kiln::bench::register_all();
  benchmark::RunSpecifiedBenchmarks();
}
