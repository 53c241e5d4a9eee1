#include <malloc.h>

#include <thread>

#include "kiln/kiln.h"
#include "runtime/base/sanitizers.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

using test::line;

class GrowthTest : public testing::Test {
 protected:
  GrowthTest() {
    graph.set_warning_handler([this](const std::string& text) { warnings.push_back(text); });
  }

  Graph graph;
  Variable w = ops::variable(ops::constant(graph, Tensor::full({64, 64}, 2.0F)));
  std::vector<std::string> warnings;
};

TEST_F(GrowthTest, ReportListsLinesByBytes) {
  const Graph::Mark mark = graph.mark();
  const std::size_t bytes = graph.bytes();
  const Tensor shared(DType::kFloat32, {10'000});
  for (int i = 0; i < 5; ++i) {
    w + w;
    ops::constant(graph, shared);
  }
  const GrowthReport report = graph.growth_since(mark);
  ASSERT_EQ(report.sites.size(), 2);
  EXPECT_EQ(report.sites[0].line, __LINE__ - 4);
  EXPECT_EQ(report.sites[0].ops, "Const");
  EXPECT_GT(report.sites[0].bytes, shared.byte_size());
  EXPECT_LT(report.sites[0].bytes, 2 * shared.byte_size());
  EXPECT_EQ(report.sites[1].nodes, 5);
  EXPECT_EQ(report.bytes, report.sites[0].bytes + report.sites[1].bytes);
  EXPECT_GE(graph.bytes() - bytes, report.bytes);
  EXPECT_ERROR(InvalidArgumentError, Graph().growth_since(mark), "another graph");
}

#if defined(__GLIBC__) && !KILN_SANITIZED
TEST_F(GrowthTest, BytesAgreeWithTheHeap) {
  const auto heap = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const std::vector<std::function<void()>> patterns = {
      [&] { w + w; }, [&] { w * 2; },
      [&] { ops::reduce_sum(ops::matmul(w, w, {.transpose_a = true}), 1); },
      [&] { ops::variable(ops::truncated_normal(graph, {3, 3})); },
      [&] { ops::assign(w, Tensor(DType::kFloat32, {64, 64})); }};
  for (const auto& pattern : patterns) {
    const double heap_before = heap();
    const std::size_t before = graph.bytes();
    for (int i = 0; i < 3000; ++i) pattern();
    EXPECT_NEAR(static_cast<double>(graph.bytes() - before) / (heap() - heap_before), 1, 0.2);
  }
}
#endif

TEST_F(GrowthTest, WarnsOnceForALineThatKeepsGrowing) {
  for (int i = 0; i < 50; ++i) Session(graph).run(ops::constant(graph, 1) + 1);
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_NE(warnings[0].find(line(-2) + " adds 3 nodes"), std::string::npos) << warnings[0];
}

TEST_F(GrowthTest, StagesAndAllowStaySilent) {
  Session staged(graph);
  staged.initialize();
  Output net = w;
  for (int stage = 0; stage < 5; ++stage) {
    net = ops::relu(net);
    for (int i = 0; i < 20; ++i) staged.run(net);
  }
  Session allowing(graph, {.on_growth = OnGrowth::kAllow});
  for (int i = 0; i < 50; ++i) allowing.run(ops::constant(graph, 1));
  EXPECT_TRUE(warnings.empty());
}

TEST_F(GrowthTest, ForbidFinalizesAtTheSessionsLine) {
  const Session session(graph, {.on_growth = OnGrowth::kForbid});
  EXPECT_ERROR(GraphFinalizedError, w + w, line(-1) + " finalized");
}

TEST_F(GrowthTest, BudgetThrowsWithTheReport) {
  graph.set_budget({.nodes = 20});
  const auto leak = [&] {
    while (true) w + w;
  };
  EXPECT_ERROR(ResourceExhaustedError, leak(), "budget of 20 nodes", line(-2) + "  AddV2");
  EXPECT_EQ(graph.node_count(), 20);
  graph.set_budget({.bytes = graph.bytes() + 1000});
  EXPECT_ERROR(ResourceExhaustedError, ops::constant(graph, Tensor(DType::kInt32, {1000})),
               "budget");
}

TEST_F(GrowthTest, ScratchTakesItsPlansAndPackedWeightsWithIt) {
  graph.finalize();
  Session session(graph);
  session.initialize();
  Output late;
  std::optional<Step> step;
  {
    const Scratch scratch(graph);
    late = ops::reduce_max(ops::matmul(ops::random_uniform(scratch, {64, 64}) * 0 + 1, w));
    EXPECT_EQ(session.run(late).item<float>(), 128);
    step = session.prepare({.fetches = {late}});
    EXPECT_EQ((*step)()[0].item<float>(), 128);
    EXPECT_GT(session.memory().packed_weights, 0);
    session.run(ops::assign_add(w, scratch(w)));
  }
  EXPECT_EQ(session.read(w).values<float>()[0], 4);
  EXPECT_EQ(session.memory().plan_count, 0);
  EXPECT_EQ(session.memory().packed_weights, 0);
  EXPECT_ERROR(FailedPreconditionError, session.run(late), "Scratch");
  EXPECT_ERROR(FailedPreconditionError, (*step)(), "Scratch");
}

TEST_F(GrowthTest, ScratchKeepsToItself) {
  graph.finalize();
  const Scratch first(graph);
  const Scratch second(graph);
  EXPECT_EQ(first(w), w);
  EXPECT_ERROR(InvalidArgumentError, first(w) + second(w), "another Scratch");
  EXPECT_ERROR(FailedPreconditionError, ops::variable(first(w)), "in a Scratch");
  EXPECT_ERROR(GraphFinalizedError, w + w, "AddV2");
  EXPECT_EQ(first.graph().node_count(), 0);
}

TEST_F(GrowthTest, ManyScratchesOnManyThreads) {
  graph.finalize();
  Session session(graph);
  session.initialize();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([&, id] {
      for (int i = 0; i < 200; ++i) {
        const Scratch scratch(graph);
        EXPECT_EQ(session.run(ops::reduce_max(scratch(w) * id + i)).item<float>(), (2 * id) + i);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(session.memory().plan_count, 0);
  EXPECT_TRUE(warnings.empty());
}

}  // namespace
}  // namespace kiln
