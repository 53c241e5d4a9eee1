#include <filesystem>
#include <limits>
#include <sstream>
#include <thread>

#include "kiln/kiln.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

using test::line;

class SessionTest : public testing::Test {
 protected:
  static Tensor rows(std::int64_t count, float value = 1) {
    return Tensor::full({count, 64}, value);
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 64}, {.name = "x"});
  Variable w = ops::variable(ops::constant(graph, Tensor::full({64, 64}, 0.5F)), {.name = "w"});
  Output hidden = ops::relu(ops::matmul(x, w) + 1);
  Output total = ops::reduce_sum(hidden);
};

TEST_F(SessionTest, BadRunsNameTheirCauseAndLeaveItUsable) {
  Session session(graph);
  EXPECT_ERROR(FailedPreconditionError, session.run(total, {{x, rows(1)}}),
               "uninitialized value w");
  session.initialize();
  EXPECT_ERROR(InvalidArgumentError, session.run(total), "You must feed", "'x'");
  EXPECT_ERROR(InvalidArgumentError, session.run(total, {{x, Tensor::scalar(1.0F)}}), "x:0",
               "[?, 64]");
  EXPECT_ERROR(InvalidArgumentError, session.run(total, {{x, Tensor(DType::kInt32, {1, 64})}}),
               "int32");
  EXPECT_ERROR(InvalidArgumentError, session.run(total, {{x, Tensor()}}), "empty");
  EXPECT_ERROR(InvalidArgumentError, session.run(total, {{x, rows(1)}, {x, rows(1)}}), "twice");
  const Output mismatch = x + rows(3);
  EXPECT_ERROR(InvalidArgumentError, session.run(mismatch, {{x, rows(2)}}), "add_1", line(-1));
  EXPECT_EQ(session.run(total, {{x, rows(1)}}).item<float>(), 33 * 64);
}

TEST_F(SessionTest, AnyTensorCanBeFedAndNothingIsCopied) {
  Session session(graph);
  const Tensor fed = rows(2, 3);
  EXPECT_EQ(session.run(total, {{hidden, fed}}).item<float>(), 3 * 128);
  EXPECT_EQ(session.run(ops::reshape(x, {-1}), {{x, fed}}).data(), fed.data());
  EXPECT_EQ(session.run(-x, {{x, fed}}), rows(2, -3));
  EXPECT_EQ(fed, rows(2, 3));
  EXPECT_EQ(session.run(total, {{x, rows(1)}, {w, rows(64, 0)}}).item<float>(), 64);
}

TEST_F(SessionTest, PlanCacheIsBoundedAndIgnoresFeedOrder) {
  Session session(graph, {.max_plans = 4});
  session.run(total, {{x, rows(1)}, {w, rows(64)}});
  session.run(total, {{w, rows(64)}, {x, rows(1)}});
  EXPECT_EQ(session.memory().plan_count, 1);
  session.initialize();
  session.run(total, {{x, rows(100)}});
  const std::size_t packed = session.memory().packed_weights;
  for (int count = 101; count < 120; ++count) session.run(total, {{x, rows(count)}});
  EXPECT_EQ(session.memory().plan_count, 4);
  EXPECT_EQ(session.memory().packed_weights, packed);

  Session small(graph, {.max_plan_bytes = 1});
  for (int count = 1; count < 4; ++count) small.run(total, {{hidden, rows(count)}});
  EXPECT_EQ(small.memory().plan_count, 1);
}

TEST_F(SessionTest, PlansSharePackedWeightsBehindShapesThatDependOnData) {
  const Output product = ops::matmul(ops::boolean_mask(x, ops::reduce_sum(x, 1) > 0), w);
  Session session(graph);
  session.initialize();
  session.run(product, {{x, rows(100)}});
  const std::size_t packed = session.memory().packed_weights;
  for (int count = 101; count < 110; ++count) session.run(product, {{x, rows(count)}});
  EXPECT_GT(packed, 0);
  EXPECT_EQ(session.memory().packed_weights, packed);
}

TEST_F(SessionTest, WarmStepAllocatesNothing) {
  const Output chosen = ops::reduce_sum(ops::boolean_mask(hidden, hidden > 0));
  const Output update = ops::assign_add(w, ops::matmul(hidden, x, {.transpose_a = true}) * 1e-9);
  const Variable last = ops::variable(ops::constant(graph, 0.0F));
  const Output remember = ops::assign(last, total);
  graph.finalize();
  for (const int threads : {1, 2}) {
    Session session(graph, {.threads = threads});
    session.initialize();
    for (const Targets& targets : {Targets{}, Targets{update, remember}}) {
      Step step =
          session.prepare({.feeds = {x}, .fetches = {hidden, chosen, w}, .targets = targets});
      const Tensor input = rows(512);
      for (int i = 0; i < 50; ++i) step({input});
      const test::AllocationCounter allocations;
      for (int i = 0; i < 50; ++i) step({input});
      EXPECT_EQ(allocations.count(), 0) << threads << " threads, " << targets.size() << " targets";
    }
  }
}

TEST_F(SessionTest, StepFollowsShapesAndLeavesKeptResultsAlone) {
  Session session(graph);
  Step step = session.prepare({.feeds = {x}, .fetches = {hidden}});
  session.initialize();
  EXPECT_ERROR(FailedPreconditionError, step.peak_memory(), "no plan");
  const Tensor kept = step({rows(2)})[0];
  EXPECT_EQ(step({rows(2, 2)})[0], rows(2, 65));
  EXPECT_EQ(step(step({rows(5, 0)}))[0], rows(5, 33));
  EXPECT_EQ(kept, rows(2, 33));
  EXPECT_ERROR(InvalidArgumentError, step(), "takes 1 feeds");
}

TEST_F(SessionTest, PeakIsKnownBeforeTheRun) {
  const Output wide = ops::tile(x, {1, 100}, {.name = "wide"});
  const Output result = ops::reduce_max(wide);
  const StepSpec spec = {.feeds = {x}, .fetches = {result}, .feed_shapes = {{100, 64}}};
  Session session(graph);
  const PeakMemory peak = session.prepare(spec).peak_memory();
  EXPECT_TRUE(peak.exact);
  EXPECT_NEAR(peak.bytes, 2'560'000, 10'000);
  EXPECT_EQ(peak.tensors.at(0).name, "wide");
  EXPECT_EQ(session.memory().arenas, 0);

  const Output sum = ops::reduce_max(wide + ops::reverse(wide, {1}));
  Session limited(graph, {.memory_limit = 4'000'000});
  const std::string tiling = line(-12);
  EXPECT_ERROR(ResourceExhaustedError, limited.run(sum, {{x, rows(100)}}), "memory limit", "'wide'",
               tiling);
  EXPECT_EQ(limited.memory().arenas, 0);
  EXPECT_EQ(limited.run(sum, {{x, rows(1)}}).item<float>(), 2);
}

TEST_F(SessionTest, LimitHoldsForShapesThatDependOnData) {
  const Output count = ops::placeholder(graph, DType::kInt32, {});
  const Output filled = ops::fill({count}, 1.0F, {.name = "filled"});
  Session session(graph, {.memory_limit = 1 << 20});
  EXPECT_ERROR(ResourceExhaustedError, session.run(filled, {{count, Tensor::scalar(1 << 20)}}),
               "filled", "memory limit");
  EXPECT_EQ(session.run(filled, {{count, Tensor::scalar(2)}}), Tensor::of<float>({2}, {1, 1}));
}

TEST_F(SessionTest, CloseGivesEverythingBack) {
  Session session(graph);
  session.initialize();
  Step step = session.prepare({.feeds = {x}, .fetches = {total}});
  step({rows(100)});
  const Tensor kept = session.run(hidden, {{x, rows(1)}});
  EXPECT_EQ(session.memory().variables, 64 * 64 * 4);
  session.close();
  session.close();
  EXPECT_EQ(session.memory().total(), 0);
  EXPECT_EQ(kept, rows(1, 33));
  EXPECT_ERROR(FailedPreconditionError, step({rows(100)}), "closed");
  EXPECT_ERROR(FailedPreconditionError, session.read(w), "closed");
}

TEST_F(SessionTest, CloseDuringRunsIsSafe) {
  Session session(graph);
  session.initialize();
  std::atomic<int> runs = 0;
  const std::jthread runner(
      [&] { EXPECT_ERROR(Error, for (;; ++runs) session.run(total, {{x, rows(200)}}), "closed"); });
  while (runs < 10) std::this_thread::yield();
  session.close();
  EXPECT_EQ(session.memory().total(), 0);
}

TEST_F(SessionTest, OneThreadStartsNone) {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const auto before = threads();
  Session session(graph, {.threads = 1});
  session.initialize();
  session.run(total, {{x, rows(2000)}});
  EXPECT_EQ(threads(), before);
}

TEST_F(SessionTest, FlushesDenormalsOnEveryThreadAndRestoresTheMode) {
  const Tensor tiny = rows(20'000, std::numeric_limits<float>::min());
  EXPECT_EQ(Session(graph).run(x * 0.5, {{x, tiny}}), rows(20'000, 0));
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  EXPECT_GT(smallest_normal * 0.5F, 0);
}

TEST_F(SessionTest, ProfileNamesOpsAndLines) {
  const Output sorted = ops::cumsum(x, 0, {.name = "scan"});
  Session session(graph);
  const Profile profile =
      session.prepare({.feeds = {x}, .fetches = {sorted}}).profile(std::vector{rows(4)});
  ASSERT_EQ(profile.kernels.size(), 1);
  EXPECT_EQ(profile.kernels[0].op, "Cumsum");
  std::ostringstream text;
  profile.write_chrome_trace(text << profile);
  EXPECT_NE(text.str().find(R"({"node": "scan", "line": "session_test.cc:)"), std::string::npos);
}

TEST(Traces, KeepUtf8AndEscapeWhatIsNotText) {
  const Profile profile = {{{"größe/重み\xff\n", "Add", {"/home/josé/données😀.cc", 7}}}};
  std::ostringstream text;
  profile.write_chrome_trace(text);
  EXPECT_NE(text.str().find(R"({"node": "größe/重み\u005cxff\u000a", "line": "données😀.cc:7"})"),
            std::string::npos)
      << text.str();
}

}  // namespace
}  // namespace kiln
