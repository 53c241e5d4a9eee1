#include <atomic>
#include <thread>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

using test::line;

class GraphTest : public testing::Test {
 protected:
  Graph graph;
  Output a = ops::placeholder(graph, DType::kFloat32, {kAny, 3}, {.name = "a"});
  Output b = ops::placeholder(graph, DType::kFloat32, {2, 3}, {.name = "b"});
};

TEST_F(GraphTest, FinalizedErrorSaysWhereAndWhatToDo) {
  graph.finalize();
  const std::string finalized = line(-1);
  graph.finalize();
  try {
    a + b;
    FAIL();
  } catch (const GraphFinalizedError& error) {
    const std::string adding = line(-3);
    EXPECT_EQ(error.what(), "Graph is finalized and cannot be modified.\n  " + adding +
                                " tried to add AddV2(a, b)\n  " + finalized +
                                " finalized the graph\n  Build the expression once, before "
                                "finalize(), and run its Output in the loop.");
  }
}

TEST_F(GraphTest, FinalizeRefusesEveryChangeAndAllowsEveryRead) {
  graph.finalize();
  const std::size_t bytes = graph.bytes();
  const std::string here = "graph_test.cc";
  EXPECT_ERROR(GraphFinalizedError, a * 2, here, "Mul(a, 2)");
  EXPECT_ERROR(GraphFinalizedError, ops::variable(b), here);
  EXPECT_ERROR(GraphFinalizedError, ops::group({a}), here);
  EXPECT_ERROR(GraphFinalizedError, graph.add_to_collection("c", a), here);
  EXPECT_ERROR(GraphFinalizedError, graph.set_random_seed(1), here);
  const NameScope names(graph, "scope");
  const VariableScope variables(graph, "scope");
  const ControlDependencies controls(graph, {a});
  EXPECT_EQ(graph.get_tensor_by_name("a"), a);
  EXPECT_EQ(graph.node_count(), 2);
  EXPECT_EQ(graph.bytes(), bytes);
  EXPECT_TRUE(graph.collection_names().empty());
}

TEST_F(GraphTest, FinalizeHoldsAgainstAnotherThread) {
  std::atomic<int> added = 0;
  std::thread builder([&] {
    try {
      for (;; ++added) a * 2;  // Two nodes, or none.
    } catch (const GraphFinalizedError&) {
      return;
    }
  });
  while (added < 100) std::this_thread::yield();
  graph.finalize();
  const std::size_t nodes = graph.node_count();
  builder.join();
  EXPECT_EQ(graph.node_count(), nodes);
  EXPECT_EQ(nodes, 2 + (2 * added));
}

TEST_F(GraphTest, FailedChangeLeavesNothing) {
  a + b;
  const std::size_t bytes = graph.bytes();
  Output escaped;
  const auto half_way = [&] {
    const Composite composite("layer", {a}, "", Location::here());
    escaped = a + 1;
    ops::variable(b);
    ops::matmul(a, b);
  };
  EXPECT_ERROR(InvalidArgumentError, half_way(), "layer/MatMul");
  EXPECT_ERROR(InvalidArgumentError, (a + Tensor(DType::kFloat32, {4})), "add_1", line());
  EXPECT_EQ(graph.node_count(), 3);
  EXPECT_EQ(graph.bytes(), bytes);
  EXPECT_TRUE(graph.global_variables().empty());
  EXPECT_EQ((a + b).name(), "add_1:0");
  EXPECT_EQ(NameScope(graph, "layer").prefix(), "layer/");
  EXPECT_ERROR(FailedPreconditionError, escaped.name(), "failed");
}

TEST_F(GraphTest, NamesFollowTensorFlow) {
  ops::identity(a, {.name = "add_1"});
  EXPECT_EQ((a + b).name(), "add:0");
  EXPECT_EQ((a + b).name(), "add_2:0");
  for (const char* expected : {"outer/inner/add:0", "outer_1/inner/add:0"}) {
    const NameScope outer(graph, "outer");
    const NameScope inner(graph, "inner");
    EXPECT_EQ((a + b).name(), expected);
  }
  const NameScope again(graph, "outer/");
  EXPECT_EQ((a + b).name(), "outer/add:0");
  std::thread([&] { EXPECT_EQ((a - b).name(), "sub:0"); }).join();
  EXPECT_EQ(ops::variable(b, {.name = "w"}).initializer().name(), "outer/w/Assign");
  EXPECT_ERROR(InvalidArgumentError, ops::identity(a, {.name = "no spaces"}), "not a valid name");
}

TEST_F(GraphTest, LookUpSuggestsNearNames) {
  const NameScope scope(graph, "import");
  ops::identity(a, {.name = "logits"});
  EXPECT_ERROR(NotFoundError, graph.get_tensor_by_name("import/logit:0"), "'import/logits:0'");
  EXPECT_ERROR(NotFoundError, graph.get_tensor_by_name("logits:0"), "'import/logits:0'");
  EXPECT_ERROR(NotFoundError, graph.get_tensor_by_name("a:1"), "has 1 outputs");
  EXPECT_ERROR(NotFoundError, graph.get_operation_by_name("a:0"), "'a'");
  EXPECT_FALSE(graph.find_operation("nothing"));
}

TEST_F(GraphTest, NumbersTakeTheDTypeThatTheOpNeeds) {
  const Output ints = ops::constant(graph, {{1, 2}, {3, 4}});
  EXPECT_EQ(ints.dtype(), DType::kInt32);
  EXPECT_EQ(ints.shape(), Shape({2, 2}));
  EXPECT_EQ(ops::constant(graph, {1, 2.5}).dtype(), DType::kFloat32);
  EXPECT_EQ(ops::constant(graph, std::int64_t{1} << 40).dtype(), DType::kInt64);
  EXPECT_EQ((2 * ops::cast(a, DType::kFloat64)).dtype(), DType::kFloat64);
  EXPECT_EQ(ops::reshape(a, {ops::shape(a)[0], 1, 3}).shape(), Shape({kAny, 1, 3}));
  EXPECT_ERROR(InvalidArgumentError, ints * 0.5, "0.5", "int32", line());
  EXPECT_ERROR(InvalidArgumentError, ints + ops::constant(graph, 1.0F), "same dtype");
  EXPECT_ERROR(InvalidArgumentError, ops::constant(graph, {{1, 2}, {3}}), "[2] and [1]");
}

TEST_F(GraphTest, ControlDependenciesAndCollections) {
  const ControlDependencies outer(graph, {a});
  const ControlDependencies inner(graph, {b, a});
  const Operation both = ops::no_op(graph);
  EXPECT_EQ(both.control_inputs(), (std::vector<Operation>{a, b}));
  const Variable variable = ops::variable(b);
  EXPECT_TRUE(variable.initializer().control_inputs().empty());
  graph.add_to_collection("mine", a);
  graph.add_to_collection("mine", both);
  EXPECT_EQ(graph.get_collection("mine"), std::vector{a});
  EXPECT_EQ(graph.get_collection_ops("mine"), (std::vector<Operation>{a, both}));
  EXPECT_EQ(graph.trainable_variables(), std::vector{variable});
  EXPECT_EQ(Variable(graph.get_tensor_by_name("Variable/read")), variable);
  EXPECT_ERROR(InvalidArgumentError, Variable{a}, "not a variable");
}

TEST_F(GraphTest, StrayHandlesAreErrors) {
  Output stranger;
  {
    const Graph other;
    stranger = ops::constant(other, 1.0F, {.name = "stranger"});
    EXPECT_ERROR(InvalidArgumentError, a + stranger, "stranger", "another graph");
    EXPECT_ERROR(InvalidArgumentError, Session(graph).run(stranger), "stranger", "another graph");
  }
  EXPECT_ERROR(FailedPreconditionError, stranger.shape(), "gone");
  EXPECT_ERROR(FailedPreconditionError, a + Output(), "empty", line());
  EXPECT_EQ(graph.node_count(), 2);
}

TEST(Session, KeepsItsGraphAlive) {
  auto graph = std::make_unique<Graph>();
  const Output three = ops::constant(*graph, 3);
  Session session(*graph);
  graph.reset();
  EXPECT_EQ(session.run(three).item<int>(), 3);
}

}  // namespace
}  // namespace kiln
