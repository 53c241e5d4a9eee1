// Nodes, bytes, resident memory and step time against the iteration.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <memory>
#include <string>

#include "bench/blowup/suite.h"
#include "bench/measure.h"

namespace kiln::bench {
namespace {

constexpr std::int64_t kStretches = 40;

// A loop that is timed in stretches of iterations. Each stretch is a benchmark case, and resumes
// where the last one ended.
class Series {
 public:
  Series(const Pattern& pattern, Form form, const Caps& caps) : loop_(pattern, form), caps_(caps) {
    // Growth counts from after the first iteration, which pages in code and makes the first plan.
    loop_.step();
    start_mib_ = resident_mib();
  }

  // Times the stretch that ends at iteration `end`.
  void run(benchmark::State& state, std::int64_t end) {
    if (stopwatch_.seconds() > caps_.seconds) return state.SkipWithError("past the time cap");
    if (growth_mib() > caps_.mebibytes) return state.SkipWithError("past the memory cap");
    loop_.run_until(end - state.max_iterations);  // A filter may have skipped earlier stretches.
    for ([[maybe_unused]] auto iteration : state) loop_.step();
    state.counters = {
        {"iteration", static_cast<double>(loop_.iterations())},
        {"nodes", static_cast<double>(loop_.graph().node_count())},
        {"graph_bytes", static_cast<double>(loop_.graph().bytes())},
        {"session_bytes", static_cast<double>(loop_.session().memory().total())},
        {"resident_mib", resident_mib()},
        {"growth_mib", growth_mib()},
    };
  }

 private:
  double growth_mib() const { return resident_mib() - start_mib_; }

  Loop loop_;
  Caps caps_;
  Stopwatch stopwatch_;
  double start_mib_ = 0;
};

}  // namespace

void register_series(const Pattern& pattern, Form form, const Caps& caps) {
  const std::int64_t stretch = (caps.iterations + kStretches - 1) / kStretches;
  // Made by the first case, so that the framework's own start-up does not count as growth.
  const auto series = std::make_shared<std::unique_ptr<Series>>();
  for (std::int64_t done = 1; done < caps.iterations;) {
    const std::int64_t end = std::min(((done / stretch) + 1) * stretch, caps.iterations);
    const std::string name = std::string(pattern.name) + "/" + std::string(name_of(form)) +
                             "/until:" + std::to_string(end);
    const auto run = [=, &pattern](benchmark::State& state) {
      if (!*series) *series = std::make_unique<Series>(pattern, form, caps);
      (*series)->run(state, end);
    };
    benchmark::RegisterBenchmark(name.c_str(), run)
        ->Iterations(end - done)
        ->Unit(benchmark::kMicrosecond);
    done = end;
  }
}

}  // namespace kiln::bench
