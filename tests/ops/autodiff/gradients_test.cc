// The walk over the graph. The table of op cases checks each op's own gradient.
#include "tests/ops/train/helpers.h"
#include "tests/support/resource_variable.h"

namespace kiln::test {
namespace {

using testing::AllOf;

class Gradients : public testing::Test {
 protected:
  Graph graph;
  Output x = ops::constant(graph, {1.0, 2.0}, {.name = "x"});
  Output y = ops::constant(graph, {3.0, 5.0}, {.name = "y"});
};

TEST_F(Gradients, SumAllUsesThroughOneAddN) {
  const Output loss = (x * y) + ops::square(x) + ops::negative(x);
  EXPECT_THAT(evaluate(gradients(loss, {x})[0]), near({4, 8}));
  EXPECT_EQ(count_ops(graph, "AddN"), 1);
}

TEST_F(Gradients, StartFromGradYsAndSumOverYs) {
  const auto found = gradients({x * y, x * 10, x}, {x, y, x}, {.grad_ys = {y, {}, {}}});
  EXPECT_THAT(evaluate(found[0]), near({20, 36}));
  EXPECT_THAT(evaluate(found[1]), near({3, 10}));
  EXPECT_EQ(found[2], found[0]);
}

TEST_F(Gradients, FlowOnThroughAnXUnlessItIsStopped) {
  const Output twice = x * 2;
  const Output loss = twice + x;
  EXPECT_THAT(evaluate(gradients(loss, {x, twice})[0]), near({3, 3}));
  const auto partial = gradients(loss, {x, twice}, {.stop_gradients = {x, twice}});
  EXPECT_THAT(evaluate(partial[0]), near({1, 1}));
  EXPECT_THAT(evaluate(partial[1]), near({1, 1}));
}

TEST_F(Gradients, StopAtOneOutputOfANode) {
  const std::vector<Output> parts = ops::unstack(x);
  EXPECT_THAT(evaluate(gradients(parts[0] * parts[1], {x}, {.stop_gradients = {parts[0]}})[0]),
              near({0, 1}));
}

TEST_F(Gradients, GoToAnyOrder) {
  Output derivative = x * x * x * x;
  for (int order = 0; order < 3; ++order) derivative = gradients(derivative, {x})[0];
  EXPECT_THAT(evaluate(derivative), near({24, 48}));
}

TEST_F(Gradients, SayWhyNoneFlows) {
  const auto refusal = [](const char* text) { return throws<InvalidArgumentError>(text); };
  const Output twice = x * 2;
  EXPECT_THAT([&] { gradients(twice, {y}); }, AllOf(refusal("'y:0'"), refusal("does not depend")));
  EXPECT_THAT([&] { gradients(ops::stop_gradient(x) * 2, {x}); },
              AllOf(refusal("StopGradient"), refusal("has no gradient")));
  EXPECT_THAT([&] { gradients(ops::cast(ops::cast(x, DType::kInt32), DType::kFloat32), {x}); },
              refusal("gives int32"));
  EXPECT_THAT([&] { gradients(twice + 1, {x}, {.stop_gradients = {twice}}); },
              refusal("stop_gradients"));
}

TEST_F(Gradients, AreEmptyOrZeroWhereAsked) {
  EXPECT_FALSE(gradients(x * 2, {y}, {.unconnected = Unconnected::kNone})[0]);
  EXPECT_THAT(evaluate(gradients(x * 2, {y}, {.unconnected = Unconnected::kZero})[0]),
              near({0, 0}));
}

TEST_F(Gradients, RefuseBadArgumentsAndAddNothing) {
  const Output loss = ops::exp(x);
  const Output scalar = ops::constant(graph, 1.0);
  const Graph other;
  const Output foreign = ops::constant(other, 1.0);
  const std::size_t nodes = graph.node_count();
  EXPECT_THAT([&] { gradients(loss, {x}, {.grad_ys = {scalar}}); },
              throws<InvalidArgumentError>("grad_ys[0]"));
  EXPECT_THAT([&] { gradients(loss, {x}, {.grad_ys = {x, x}}); },
              throws<InvalidArgumentError>("2 grad_ys"));
  EXPECT_THROW(gradients(loss, {x, y}), InvalidArgumentError);
  EXPECT_THROW(gradients(std::vector<Output>(), {x}), InvalidArgumentError);
  EXPECT_THROW(gradients(loss, {foreign}), InvalidArgumentError);
  EXPECT_EQ(graph.node_count(), nodes);
}

TEST_F(Gradients, AreCreditedToTheCallerUnderOneScope) {
  const Output loss = ops::reduce_sum(ops::tanh(x * y));
  const Graph::Mark mark = graph.mark();
  const int line = __LINE__ + 1;
  const Output gradient = gradients(loss, {x})[0];
  const GrowthReport growth = graph.growth_since(mark);
  ASSERT_EQ(growth.sites.size(), 1U);
  EXPECT_EQ(growth.sites[0].line, line);
  EXPECT_THAT(gradient.name(), testing::StartsWith("gradients/"));
}

TEST_F(Gradients, OfAFinalizedGraphGoInAScratch) {
  const Output loss = x * y;
  graph.finalize();
  EXPECT_THROW(gradients(loss, {x}), GraphFinalizedError);
  Session session(graph);
  const Scratch scratch(graph);
  EXPECT_THAT(numbers(session.run(gradients(scratch(loss), {x})[0])), near({3, 5}));
}

TEST_F(Gradients, ReachVariablesThroughTheirAliases) {
  const Variable plain = ops::variable(x);
  const Variable resource = resource_variable(graph, Tensor::of<float>({2}, {7, 9}), "r");
  const Output loss =
      (ops::identity(plain) * ops::read_value(resource)) + ops::read_value(plain) + resource;
  const auto found = gradients(loss, graph.trainable_variables());
  EXPECT_THAT(evaluate(found[0]), near({8, 10}));
  EXPECT_THAT(evaluate(found[1]), near({2, 3}));
}

TEST_F(Gradients, OfRowsAreDenseForUsers) {
  const Output table = ops::placeholder(graph, DType::kFloat32, {kAny, 2});
  const Output wide_ids = ops::constant(graph, {2}, {.dtype = DType::kInt64});
  const Output sparse = ops::reduce_sum(ops::gather(table, {0, 2, 0})) +
                        ops::reduce_sum(ops::gather(table, wide_ids));
  const Output only_rows = gradients(sparse, {table})[0];
  const Output mixed = gradients(sparse + ops::reduce_sum(table), {table})[0];
  const Feeds feeds = {{table, Tensor(DType::kFloat32, {4, 2})}};
  EXPECT_EQ(only_rows.shape(), table.shape());
  EXPECT_THAT(evaluate(only_rows, feeds), near({2, 2, 0, 0, 2, 2, 0, 0}));
  EXPECT_THAT(evaluate(mixed, feeds), near({3, 3, 1, 1, 3, 3, 1, 1}));
}

// There are 2^20000 paths, and no stack has room for a frame a node.
TEST_F(Gradients, GrowInProportionToADeepGraph) {
  Output top = x;
  for (int i = 0; i < 20000; ++i) top = top + top;
  const std::size_t nodes = graph.node_count();
  gradients(top, {x});
  EXPECT_LT(graph.node_count(), 3 * nodes);
}

}  // namespace
}  // namespace kiln::test
