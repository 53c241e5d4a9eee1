// What import, gradients and planning cost at ten times a graph's size, as a ratio. Each shape of
// graph would catch another kind of quadratic walk.
#include <benchmark/benchmark.h>
#include <kiln/io.h>

#include <array>
#include <filesystem>

#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

constexpr int kUsualParts = 1000;
constexpr std::array kStages = {"import", "gradients", "planning"};

using Build = Output (*)(const Output& x, int parts);

Output layer(const Output& x) {
  return ops::tanh(ops::matmul(x, weights(x.graph(), {16, 16})) + 1);
}

Output deep(const Output& x, int parts) {
  Output y = x;
  for (int i = 0; i < parts; ++i) y = y + layer(y);
  return y;
}

// Branches on one weight, so that one gradient is a sum with a term for each.
Output wide(const Output& x, int parts) {
  const Variable shared = weights(x.graph(), {16, 16});
  std::vector<Output> branches;
  for (int i = 0; i < parts; ++i) branches.push_back(ops::tanh(ops::matmul(x + i, shared)));
  return ops::concat(branches, 0);
}

Output unrolled(const Output& x, int parts) {
  const Variable shared = weights(x.graph(), {16, 16});
  Output state = x;
  for (const Output& step : ops::split(ops::tile(x, {parts, 1}), parts)) {
    state = ops::tanh(ops::matmul(state, shared) + step);
  }
  return state;
}

Output branching(const Output& x, int parts) {
  const Variable shared = weights(x.graph(), {16, 16});
  const Output training = ops::reduce_sum(x) > 0;
  Output y = x;
  for (int i = 0; i < parts / 4; ++i) {
    y = ops::cond(training, [&] { return ops::tanh(ops::matmul(y, shared)); }, [&] { return -y; });
  }
  return y;
}

std::array<double, kStages.size()> stage_seconds(Build build, int parts) {
  const auto file =
      std::filesystem::temp_directory_path() / ("kiln-scaling-" + std::to_string(getpid()));
  {
    const Graph original;
    const Output x = ops::placeholder(original, DType::kFloat32, {16, 16}, {.name = "x"});
    ops::reduce_sum(build(x, parts), std::nullopt, {.name = "loss"});
    export_meta_graph(original, file);
  }
  const Graph graph;
  const Stopwatch stopwatch;
  const Model model = import_model(graph, file);
  const double imported = stopwatch.seconds();
  const Operation train = train::Adam().minimize(model.tensor("loss"));
  const double differentiated = stopwatch.seconds();
  Session session(graph, {.threads = 1});
  const Step step = session.prepare({.feeds = {model.tensor("x")}, .targets = {train}});
  const double planned = stopwatch.seconds();
  std::filesystem::remove(file);
  return {imported, differentiated - imported, planned - differentiated};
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
  const std::pair<std::string, Build> shapes[] = {
      {"deep", deep}, {"wide", wide}, {"unrolled", unrolled}, {"branching", branching}};
  for (const auto& [name, build] : shapes) {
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
