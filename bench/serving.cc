// What a service meets: new shapes, pauses between requests, and bursts under a memory limit. Each
// case reports a figure beside its limit, and the program fails if one is missed.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ctime>
#include <random>
#include <thread>

#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

constexpr std::int64_t kWidth = 64;

bool any_missed = false;

void report(benchmark::State& state, const std::string& name, double figure, double limit) {
  state.counters[name] = figure;
  state.counters[name + "_limit"] = limit;
  if (figure <= limit) return;
  state.SetLabel("MISSED");
  any_missed = true;
}

struct Encoder {
  Encoder() {
    for (int layer = 0; layer < 4; ++layer) y = attention_layer(y);
    graph.finalize();
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, kWidth});
  Output y = x;
};

double seconds_of(Step& step, const Tensor& feed) {
  const Stopwatch stopwatch;
  step({feed});
  return stopwatch.seconds();
}

// Each length is run three times in a row, and later once more among the others.
void new_shapes(benchmark::State& state) {
  const Encoder model;
  Session session(model.graph, {.threads = 1});
  session.initialize();
  Step step = session.prepare({{model.x}, {model.y}});
  std::vector<Tensor> feeds;
  for (std::int64_t length = 20; length < 120; ++length) feeds.push_back(noise({length, kWidth}));
  std::mt19937 random;
  std::vector<double> first;
  std::vector<double> mixed;
  for ([[maybe_unused]] auto once : state) {
    std::ranges::shuffle(feeds, random);
    std::vector<double> repeated;
    for (const Tensor& feed : feeds) {
      const double seconds = seconds_of(step, feed);
      step({feed});
      repeated.push_back(seconds_of(step, feed));
      first.push_back(seconds / repeated.back());
    }
    for (const Tensor& feed : feeds)
      mixed.push_back(seconds_of(step, feed) / repeated[mixed.size()]);
  }
  report(state, "new_over_repeated", median(first), 2);
  report(state, "mixed_over_repeated", median(mixed), 1.1);
}

// The CPU time of a request, with 5 ms between requests, on two threads over that on one.
void low_rate(benchmark::State& state) {
  const Encoder model;
  const Tensor feed = noise({64, kWidth});
  const auto cpu_seconds = [&](int threads) {
    Session session(model.graph, {.threads = threads});
    session.initialize();
    Step step = session.prepare({{model.x}, {model.y}});
    step({feed});
    const std::clock_t start = std::clock();
    for (int request = 0; request < 100; ++request) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      step({feed});
    }
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  std::vector<double> ratios;
  for ([[maybe_unused]] auto round : state) ratios.push_back(cpu_seconds(2) / cpu_seconds(1));
  report(state, "two_threads_over_one", median(ratios), 1.5);
}

// A model with all that takes memory by the shape: a folded mask, a branch, a loop with a
// gradient's tape, and sizes that depend on data.
struct Service {
  Service() {
    const Output positions =
        ops::cast(ops::range(0, ops::gather(ops::shape(x), 0)), DType::kFloat32);
    const Output mask =
        ops::tanh(ops::reshape(positions, {-1, 1}) - ops::reshape(positions, {1, -1}));
    const Output mixed = attention_layer(ops::matmul(mask, x) * 0.01);
    const Output branched = ops::cond(
        turns > 3, [&] { return attend(mixed, mixed, mixed); }, [&] { return ops::tanh(mixed); });
    const Output looped =
        ops::while_loop([&](const ops::LoopValues& v) { return v[0] < turns; },
                        [&](const ops::LoopValues& v) {
                          return ops::LoopValues{v[0] + 1, ops::tanh(ops::matmul(v[1], recurrent))};
                        },
                        {0, branched}, {.shape_invariants = {{}, {kAny, kWidth}}})[1];
    const Output kept = ops::boolean_mask(looped, ops::reduce_sum(x, 1) > 0);
    answer = ops::reduce_sum(ops::square(ops::matmul(kept, recurrent)));
    slope = ops::reduce_sum(gradients(ops::reduce_sum(looped), {recurrent})[0]);
    graph.finalize();
  }

  // One request of a random kind.
  void ask(Session& session, std::mt19937& random) const {
    Tensor rows(DType::kFloat32, {1 + (static_cast<std::int64_t>(random()) % 500), kWidth});
    for (float& value : rows.mutable_values<float>()) value = random() % 2 == 0 ? 0.5F : -0.5F;
    const Feeds feeds = {{x, rows}, {turns, Tensor::scalar(static_cast<int>(random() % 8))}};
    session.run(random() % 4 == 0 ? slope : answer, feeds);
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, kWidth});
  Output turns = ops::placeholder(graph, DType::kInt32, {});
  Variable recurrent = weights(graph, {kWidth, kWidth});
  Output answer;
  Output slope;
};

// Each round is 100 requests on one thread, and then 10 on each of 16. A further thread watches
// memory() all the time. After each half of a round, memory() is compared with the heap.
void soak_under_a_limit(benchmark::State& state) {
  const auto limit = static_cast<std::size_t>(state.range(0)) << 20;
  const Service service;
  std::mt19937 random;
  {
    Session first(service.graph);  // Pays for what the process sets up once.
    first.initialize();
    for (int request = 0; request < 20; ++request) service.ask(first, random);
  }
  const double heap_before = heap_bytes();
  Session session(service.graph, {.memory_limit = limit});
  session.initialize();

  std::size_t most_held = 0;
  std::jthread watcher([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      most_held = std::max(most_held, session.memory().total());
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
  double worst_error = 0;
  const auto compare_with_heap = [&] {
    const double heap = heap_bytes() - heap_before;
    const double error = std::abs(static_cast<double>(session.memory().total()) - heap) / heap;
    worst_error = std::max(worst_error, error);
  };
  std::atomic<int> refused = 0;
  const auto ask_many = [&](int requests, unsigned seed) {
    std::mt19937 own(seed);
    for (int request = 0; request < requests; ++request) {
      try {
        service.ask(session, own);
      } catch (const ResourceExhaustedError&) {
        ++refused;
      }
    }
  };
  for ([[maybe_unused]] auto round : state) {
    ask_many(100, random());
    compare_with_heap();
    std::vector<std::jthread> burst;
    for (int thread = 0; thread < 16; ++thread) burst.emplace_back(ask_many, 10, random());
    burst.clear();
    compare_with_heap();
  }
  watcher = {};
  report(state, "most_held_over_limit", static_cast<double>(most_held) / limit, 1);
  report(state, "error_percent", 100 * worst_error, 20);
  report(state, "refused", refused, 0);
}

BENCHMARK(new_shapes)->Iterations(1)->Unit(benchmark::kSecond);
BENCHMARK(low_rate)->Iterations(5)->Unit(benchmark::kSecond);
BENCHMARK(soak_under_a_limit)->Arg(16)->Arg(64)->Iterations(100)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  return kiln::bench::any_missed ? 1 : 0;
}
