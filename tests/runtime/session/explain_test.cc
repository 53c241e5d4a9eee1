// Step::explain() on real plans. explanation_text_test.cc tests how the result is printed.
#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "kiln/gradients.h"
#include "kiln/kiln.h"

namespace kiln {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Place = ExplainedTensor::Place;
using Sharing = ExplainedTensor::Sharing;

template <class Items>
std::vector<std::string> op_names(const Items& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const auto& item : items) names.push_back(item.op);
  return names;
}

class ExplainTest : public testing::Test {
 protected:
  Explanation explain(const std::vector<Output>& fetches, Optimizations optimizations = {},
                      const ExplainOptions& options = {}) {
    Session session(graph, {.on_growth = OnGrowth::kAllow, .optimizations = optimizations});
    return session.prepare({.feeds = {x}, .fetches = fetches}).explain(options);
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {32, 64}, {.name = "x"});
  Variable w = ops::variable(ops::constant(graph, Tensor::full({64, 16}, 0.5F)), {.name = "w"});
};

TEST_F(ExplainTest, NamesTheNodesAndLinesOfAFusedKernel) {
  const Output product = ops::matmul(x, w);
  const int line = __LINE__ - 1;
  const Explanation plan = explain({ops::relu(product + Tensor::full({16}, 1.0F), {.name = "y"})});
  ASSERT_EQ(plan.kernels.size(), 1);
  const ExplainedKernel& kernel = plan.kernels[0];
  EXPECT_THAT(op_names(kernel.nodes), ElementsAre("MatMul", "AddV2", "Relu"));
  EXPECT_EQ(kernel.nodes[0].location.line, line);
  EXPECT_GE(kernel.cost, 2.0 * 32 * 64 * 16);
  EXPECT_EQ(plan.tensors[kernel.inputs[0]].place, Place::kFeed);
  EXPECT_EQ(plan.results, kernel.outputs);
  EXPECT_EQ(plan.tensors[plan.results[0]].name, "y");
  EXPECT_EQ(plan.tensors[plan.results[0]].place, Place::kOwnBuffer);
  ASSERT_EQ(plan.packed.size(), 1);
  EXPECT_EQ(plan.packed[0].nodes[0].name, "w");
  EXPECT_EQ(plan.tensors[plan.packed[0].tensor].place, Place::kPacked);
  EXPECT_EQ(plan.nodes_in_graph, graph.node_count());
  EXPECT_LT(plan.nodes_needed, plan.nodes_in_graph);
}

TEST_F(ExplainTest, SaysWhatWasFoldedMergedAndRemoved) {
  const Output scale = ops::sqrt(ops::cast(ops::size(x), DType::kFloat32));
  const Output first = ops::softmax(x);
  const Explanation plan = explain({ops::identity(first) * scale, ops::softmax(x)});
  EXPECT_THAT(op_names(plan.folded), ElementsAre("Size", "Cast", "Sqrt"));
  EXPECT_THAT(op_names(plan.merged), ElementsAre("Softmax"));
  EXPECT_THAT(op_names(plan.removed), ElementsAre("Identity"));
  EXPECT_THAT(op_names(plan.kernels), ElementsAre("Softmax", "Mul"));
}

TEST_F(ExplainTest, TellsAnAssignmentFromWhatWasRemoved) {
  Session session(graph);
  const Explanation plan = session.prepare({.targets = {w.initializer()}}).explain();
  EXPECT_THAT(op_names(plan.assigned), ElementsAre("Assign"));
  EXPECT_THAT(plan.removed, IsEmpty());
}

TEST_F(ExplainTest, ShowsViewsAndResultsInPlace) {
  const Output flat = ops::reshape(ops::exp(x), {-1});
  const Explanation plan = explain({ops::reduce_sum(ops::tanh(flat))}, {.fuse = false});
  ASSERT_THAT(op_names(plan.kernels), ElementsAre("Exp", "Tanh", "Sum"));
  const ExplainedTensor& view = plan.tensors[plan.kernels[1].inputs[0]];
  EXPECT_EQ(view.sharing, Sharing::kView);
  EXPECT_EQ(view.shares_with, plan.kernels[0].outputs[0]);
  EXPECT_EQ(plan.tensors[view.shares_with].last, 1);
  const ExplainedTensor& tanh = plan.tensors[plan.kernels[1].outputs[0]];
  EXPECT_EQ(tanh.sharing, Sharing::kInPlace);
  EXPECT_EQ(tanh.place, Place::kArena);
  EXPECT_EQ(std::pair(tanh.first, tanh.last), std::pair(1, 2));
  EXPECT_EQ(plan.tensors[plan.results[0]].last, 3);
}

TEST_F(ExplainTest, AgreesWithTheProfileAndThePeakOfATrainingStep) {
  const Output loss = ops::reduce_mean(ops::square(ops::tanh(ops::matmul(x, w))));
  const Output update = ops::assign_sub(w, 0.1 * gradients(loss, {w})[0]);
  graph.finalize();
  Session session(graph);
  session.initialize();
  Step step = session.prepare({.feeds = {x}, .fetches = {loss}, .targets = {update.op()}});
  const SessionMemory before = session.memory();
  const Explanation plan = step.explain();
  EXPECT_EQ(session.memory().total(), before.total());
  EXPECT_EQ(session.run(w), Tensor::full({64, 16}, 0.5F));
  EXPECT_EQ(plan.peak_bytes, step.peak_memory().bytes);
  EXPECT_EQ(op_names(plan.kernels), op_names(step.profile({Tensor::full({32, 64}, 1.0F)}).kernels));
  std::ostringstream text;
  text << plan;
  plan.write_svg(text);
  EXPECT_THAT(text.str(), HasSubstr("explain_test.cc:"));
}

TEST_F(ExplainTest, LooksInsideLoopsAndBranches) {
  const auto last = ops::while_loop([](const ops::LoopValues& values) { return values[0] < 3; },
                                    [](const ops::LoopValues& values) {
                                      const Output next = ops::cond(
                                          values[0] > 0, [&] { return ops::softmax(values[1]); },
                                          [&] { return values[1]; });
                                      return ops::LoopValues{values[0] + 1, next};
                                    },
                                    {0, x});
  const Explanation plan = explain({last[1]});
  ASSERT_THAT(op_names(plan.kernels), ElementsAre("While"));
  const std::vector<ExplainedRegion>& regions = plan.kernels[0].regions;
  EXPECT_FALSE(plan.peak_is_exact);
  EXPECT_EQ(plan.kernels[0].cost, 0);
  ASSERT_EQ(regions.size(), 2);
  EXPECT_EQ(regions[0].name, "condition");
  EXPECT_THAT(op_names(regions[0].plan.kernels), ElementsAre("Less"));
  const std::vector<ExplainedKernel>& body = regions[1].plan.kernels;
  const auto branch = std::ranges::find(body, "If", &ExplainedKernel::op);
  ASSERT_NE(branch, body.end());
  EXPECT_EQ(branch->regions[0].name, "then");
  EXPECT_THAT(op_names(branch->regions[0].plan.kernels), ElementsAre("Softmax"));
  EXPECT_THAT(branch->regions[1].plan.kernels, IsEmpty());
}

TEST_F(ExplainTest, NamesTheCapturedWeightsThatARegionPacks) {
  const Output weights = ops::constant(graph, Tensor::full({64, 64}, 0.5F), {.name = "weights"});
  const Output y = ops::cond(
      ops::reduce_sum(x) > 0, [&] { return ops::matmul(x, weights); }, [&] { return -x; });
  const Explanation branch = explain({y}).kernels.back().regions.at(0).plan;
  ASSERT_EQ(branch.packed.size(), 1);
  EXPECT_EQ(branch.packed[0].nodes.at(0).name, "weights");
}

TEST_F(ExplainTest, MarksOpsThatArePlannedInTheRun) {
  const Explanation plan = explain({ops::softmax(ops::boolean_mask(x, x > 0))});
  EXPECT_EQ(plan.kernels.back().op, "Softmax");
  EXPECT_TRUE(plan.kernels.back().planned_in_run);
  EXPECT_FALSE(plan.kernels.front().planned_in_run);
}

TEST_F(ExplainTest, PrintsThePassesOnlyIfAsked) {
  const Output y = ops::tanh(ops::exp(x));
  EXPECT_THAT(explain({y}).passes, IsEmpty());
  const Explanation plan = explain({y}, {}, {.passes = true});
  EXPECT_EQ(plan.passes.front().name, "prune");
  EXPECT_THAT(plan.passes.front().program, HasSubstr("Exp = Exp(x)"));
  EXPECT_EQ(plan.passes.back().name, "lower");
  EXPECT_THAT(plan.passes.back().program, HasSubstr("_FusedElementwise(%1)"));
}

TEST_F(ExplainTest, NeedsShapesAndAnOpenSession) {
  const Output any = ops::placeholder(graph, DType::kFloat32, {kAny});
  const Output y = ops::exp(any);
  Session session(graph);
  Step step = session.prepare({.feeds = {any}, .fetches = {y}});
  EXPECT_THROW(step.explain(), FailedPreconditionError);
  step({Tensor::full({5}, 1.0F)});
  EXPECT_THAT(op_names(step.explain().kernels), Contains("Exp"));
  EXPECT_EQ(step.explain().tensors[0].shape, Shape({5}));
  session.close();
  EXPECT_THROW(step.explain(), FailedPreconditionError);
}

}  // namespace
}  // namespace kiln
