// Random graphs give the same results whatever the planner may do, on any number of threads. The
// reference is the graph in float64, which uses no tuned kernel, so CTest's runs on each
// instruction set are all held to the same values.
#include "tests/runtime/plan/random_graph.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/kernels/isa.h"
#include "tests/runtime/session/limited.h"

namespace kiln::test {
namespace {

std::vector<Tensor> third_run(const RandomGraph& example, int threads,
                              Optimizations optimizations) {
  Session session(example.graph, {.threads = threads, .optimizations = optimizations});
  session.initialize();
  Step step = session.prepare({{example.input}, example.fetches, example.targets});
  step({example.feed});
  step({example.feed});
  return step({example.feed});
}

// The largest difference, as a share of the largest value.
double difference(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return HUGE_VAL;
  const Values<float> a = got.values<float>();
  const Values<double> b = want.values<double>();
  double error = 0;
  double scale = 1;
  for (std::size_t i = 0; i < a.size(); ++i) {
    error = std::isnan(a[i]) ? HUGE_VAL : std::fmax(error, std::abs(a[i] - b[i]));
    scale = std::fmax(scale, std::abs(b[i]));
  }
  return error / scale;
}

TEST(RandomGraphs, AgreeWithFloat64UnderAnyOptimizationsAndThreads) {
  try {
    kernels::active_isa();
  } catch (const InvalidArgumentError& error) {
    GTEST_SKIP() << error.what();
  }
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const std::vector<Tensor> want =
        third_run(RandomGraph(seed, DType::kFloat64), 1, Optimizations::none());
    const RandomGraph example(seed);
    const auto bit = [seed](int index) { return ((seed * 37) >> (index + 2) & 1) != 0; };
    const std::pair<int, Optimizations> settings[] = {
        {1, Optimizations::none()},
        {1, Optimizations()},
        {4, Optimizations()},
        {2, Optimizations{bit(0), bit(1), bit(2), bit(3), bit(4), bit(5)}}};
    for (const auto& [threads, optimizations] : settings) {
      const std::vector<Tensor> got = third_run(example, threads, optimizations);
      for (std::size_t i = 0; i < want.size(); ++i) {
        ASSERT_LT(difference(got[i], want[i]), 1e-4) << "fetch " << i << ", threads " << threads;
      }
    }
  }
}

TEST(RandomGraphsWithinALimit, GiveTheSameBitsWithTheLeastMemory) {
  int recomputing = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph example(seed);
    const StepSpec spec{{example.input}, example.fetches, example.targets, {example.feed.shape()}};
    Limited free(spec, 0);
    const std::vector<Tensor> want = free.train(example.feed);
    const SessionMemory memory = free.session.memory();
    const PeakMemory peak = free.step.peak_memory();
    std::size_t limit = memory.variables + memory.packed_weights + (peak.bytes * 7 / 8);
    try {
      limit = std::max(limit, least_limit_for([&] { Limited(spec, limit); }));
      Limited tight(spec, limit);
      ASSERT_TRUE(tight.train(example.feed) == want);
      recomputing += tight.step.peak_memory().recomputed.kernels > 0 ? 1 : 0;
    } catch (const ResourceExhaustedError& error) {
      // Only a branch or a loop needs memory that its plan does not know of.
      ASSERT_FALSE(peak.exact) << error.what();
    }
  }
  EXPECT_GT(recomputing, 10);
}

}  // namespace
}  // namespace kiln::test
