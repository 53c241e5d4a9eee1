// Two ranks of one thread against one process of two threads, on the same joined batch:
//
//   mpirun -n 2 --bind-to none build/bench/data_parallel [ROUNDS]
//
// With more ranks, the process has as many threads. Rank 0 times it while the other ranks sleep.
// The three ways take turns, so that a change in the machine's load meets them all.
#include <kiln/kiln.h>
#include <kiln/mpi.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>

#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

constexpr int kWarmSteps = 2;
constexpr int kTimedSteps = 5;

struct Workload {
  const char* name;
  Shape batch;
  std::function<Output(const Output&)> model;
};

Output convolutions(const Output& images) {
  Output x = images;
  for (const std::int64_t channels : {32, 64, 128})
    x = conv_layer(conv_layer(x, channels), channels, 2);
  return x;
}

Output dense_layers(const Output& rows) {
  Output x = rows;
  for (int i = 0; i < 4; ++i) x = ops::relu(ops::matmul(x, weights(x.graph(), {1024, 1024})));
  return x;
}

// The mean milliseconds of a step on `feed`.
double time_steps(Step& step, const Tensor& feed) {
  for (int i = 0; i < kWarmSteps; ++i) step({feed});
  const Stopwatch stopwatch;
  for (int i = 0; i < kTimedSteps; ++i) step({feed});
  return 1000 * stopwatch.seconds() / kTimedSteps;
}

void race(const mpi::Job& job, const Workload& workload, int rounds) {
  const Graph graph;
  Shape part = workload.batch;
  part.set(0, kAny);
  const Output x = ops::placeholder(graph, DType::kFloat32, part);
  const Output loss = ops::reduce_mean(ops::square(workload.model(x) - 1));
  train::Momentum momentum({.learning_rate = 1e-4, .momentum = 0.9});
  const Operation alone = momentum.minimize(loss);
  const Operation together = mpi::DistributedOptimizer(momentum).minimize(loss);
  const Output rest = ops::placeholder(graph, DType::kFloat32, {});
  const Output shared_rest = mpi::all_reduce(rest, {.reduction = mpi::Reduction::kSum});
  graph.finalize();

  Session narrow(graph, {.threads = 1});
  Session wide(graph, {.threads = job.size()});
  Session rank(graph, {.threads = 1});
  for (Session* session : {&narrow, &wide, &rank}) session->initialize();
  job.broadcast_variables(rank);
  Step on_one_thread = narrow.prepare({.feeds = {x}, .targets = {alone}});
  Step on_threads = wide.prepare({.feeds = {x}, .targets = {alone}});
  Step on_ranks = rank.prepare({.feeds = {x}, .targets = {together}});
  part.set(0, workload.batch[0] / job.size());
  const Tensor whole_feed = noise(workload.batch);
  const Tensor part_feed = noise(part);

  std::vector<double> one;
  std::vector<double> threads;
  std::vector<double> ranks;
  for (int round = 0; round < rounds; ++round) {
    if (job.rank() == 0) one.push_back(time_steps(on_one_thread, whole_feed));
    // A rank that waits in an all-reduce polls, which would take time from rank 0's threads.
    const auto busy_ms =
        static_cast<float>(one.empty() ? 0 : one.back() * (kWarmSteps + kTimedSteps));
    const auto sleep_ms = rank.run(shared_rest, {{rest, Tensor::scalar(busy_ms)}}).item<float>();
    if (job.rank() == 0) {
      threads.push_back(time_steps(on_threads, whole_feed));
    } else {
      std::this_thread::sleep_for(std::chrono::duration<float, std::milli>(sleep_ms));
    }
    ranks.push_back(time_steps(on_ranks, part_feed));
  }
  if (job.rank() != 0) return;
  std::size_t bytes = 0;
  for (const Variable& variable : graph.trainable_variables())
    bytes += rank.read(variable).byte_size();
  std::printf("| %s | %s | %.1f ms | %.1f ms | %.1f ms | %.0f%% | %.0f%% |\n", workload.name,
              format_bytes(bytes).c_str(), median(one), median(threads), median(ranks),
              100 * median(one) / job.size() / median(ranks),
              100 * median(threads) / median(ranks));
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) try {
  namespace bench = kiln::bench;
  const kiln::mpi::Job job;
  const int rounds = argc > 1 ? std::atoi(argv[1]) : 9;
  if (rounds < 1 || job.size() < 2 || 64 % job.size() != 0) {
    std::fputs(
        "usage: mpirun -n 2 --bind-to none data_parallel [ROUNDS]\n"
        "The number of ranks must divide 64.\n",
        stderr);
    return 2;
  }
  if (job.rank() == 0) {
    std::printf(
        "| model, joined batch | gradients | 1 thread | %d threads | %d ranks | efficiency | "
        "against threads |\n"
        "| --- | --- | --- | --- | --- | --- | --- |\n",
        job.size(), job.size());
  }
  bench::race(job, {"6 convolutions, 64 images", {64, 32, 32, 3}, bench::convolutions}, rounds);
  bench::race(job, {"4 dense layers, 1,024 rows", {1024, 1024}, bench::dense_layers}, rounds);
  bench::race(job, {"4 dense layers, 64 rows", {64, 1024}, bench::dense_layers}, rounds);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
