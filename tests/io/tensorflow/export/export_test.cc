// Exporting graphs, whole and frozen.
#include "tests/io/graph_text.h"
#include "tests/io/tensorflow/export/respelled.h"
#include "tests/io/tensorflow/graphs.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST_F(Graphs, ExportWhatKilnCannotRunWithoutLoss) {
  import(constant("tiny", "float8_val: '<'", "DT_FLOAT8_E5M2") +
         node("square", "Square", {"tiny"}, attr("T", "type: DT_FLOAT8_E5M2")) +
         node("odd", "Odd", {"^square"},
              attr("f", "func { name: 'helper' }") + attr("flags", "list { b: true }")) +
         node("merge", "Merge", {"again", "odd:2"}) + node("again", "NextIteration", {"merge"}) +
         "library { function { signature { name: 'helper' } ret { key: 'out' value: 'in' } } }");
  const std::string text = exported_text(graph());
  EXPECT_THAT(text,
              AllOf(HasSubstr("float8_val: \"<\""), HasSubstr("b: true"), HasSubstr("key: \"out\""),
                    HasSubstr("input: \"again\"\n  input: \"odd:2\""), Not(HasSubstr("_kiln"))));
  export_graph_def(graph(), at("out.pb"));
  const Graph again;
  import_graph_def(again, at("out.pb"));
  EXPECT_EQ(exported_text(again), text);
}

TEST_F(Graphs, ExportAReadWhereAHandleIsUsedAsAValue) {
  const Model model = import_model(graph(), fixture("sharded"));
  ops::negative(model.tensor("b"), {.name = "mine"});
  EXPECT_THAT(exported_text(graph()), HasSubstr("op: \"Neg\"\n  input: \"mine/ReadVariableOp\""));
}

// check_with_tensorflow.py runs the same graph in TensorFlow.
TEST_F(Graphs, ExportEachInputInTheRankThatTensorFlowNeeds) {
  const Tensor value = Tensor::of<float>({2, 4}, {1, 0, -1, 2, 0.5, 0.25, 0, -3});
  const Output x = ops::placeholder(graph(), value.dtype(), value.shape(), {.name = "x"});
  const Output y = calls_with_loose_ranks(x);
  export_graph_def(graph(), at("out.pb"));
  const Graph again;
  const Model model = import_model(again, at("out.pb"));
  EXPECT_EQ(Session(again).run(model.tensor("y"), {{model.tensor("x"), value}}),
            Session(graph()).run(y, {{x, value}}));
  const auto rank_of_input = [&](const char* node, int index) {
    return again.get_operation_by_name(node).inputs()[index].shape().rank();
  };
  EXPECT_EQ(rank_of_input("Reshape", 1), 1);
  EXPECT_EQ(rank_of_input("ones", 0), 1);
  EXPECT_EQ(rank_of_input("ArgMax", 1), 0);
  EXPECT_EQ(rank_of_input("concat", 2), 0);
  EXPECT_EQ(rank_of_input("Dequantize", 2), 0);
}

// check_with_tensorflow.py runs this one too.
TEST_F(Graphs, ExportNoDilationsThatTensorFlowWouldIgnore) {
  const Tensor value = Tensor::of<float>({2, 4}, {1, 0, -1, 2, 0.5, 0.25, 0, -3});
  const Output x = ops::placeholder(graph(), value.dtype(), value.shape(), {.name = "x"});
  const Output y = dilated_convolutions(x);
  Session session(graph());
  export_frozen_graph(session, {y}, at("out.pb"));
  const Graph again;
  const Model model = import_model(again, at("out.pb"));
  expect_near(Session(again).run(model.tensor("y"), {{model.tensor("x"), value}}),
              session.run(y, {{x, value}}));
  for (const Operation& node : again.get_operations()) {
    if (node.type().find("Conv2") == std::string::npos) continue;
    EXPECT_THAT(node.attributes().get_ints("dilations"), testing::Each(1)) << node.name();
  }
}

TEST_F(Graphs, FreezeOnlyWhatTheOutputsNeed) {
  for (const char* name : {"renamed", "sharded"}) {
    const Graph source;
    const Model model = import_model(source, fixture(name));
    const Variable w(model.tensor("w"));
    const Output update = ops::assign_add(w, w);
    Session session(source);
    EXPECT_THROW(export_frozen_graph(session, {model.tensor("y")}, at("f.pb")),
                 FailedPreconditionError);
    model.restore(session);
    EXPECT_ERROR(InvalidArgumentError, export_frozen_graph(session, {update}, at("f.pb")),
                 "writes a variable");
    export_frozen_graph(session, {model.tensor("y")}, at("f.pb"));

    const Graph frozen;
    EXPECT_EQ(y_for(import_graph_def(frozen, at("f.pb")), Tensor::full<float>({1, 4}, 1)),
              Tensor::of<float>({1, 2}, {22, 36}));
    EXPECT_EQ(frozen.node_count(), 7);
  }
}

TEST_F(Graphs, ExportGradientsOfNestedLoopsAndBranches) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 2}, {.name = "x"});
  const auto step = [&](const Output& state, const Output& row) {
    return ops::cond(
        row[0] > 0.0F,
        [&] {
          return ops::map_fn([](const Output& item) { return ops::tanh(item); }, state * row);
        },
        [&] { return state * state + row; });
  };
  const Output y = ops::reduce_sum(ops::scan(step, x, x[0]));
  const Output gradient = ops::identity(gradients({y}, {x})[0], {.name = "gradient"});
  const Tensor value = Tensor::of<float>({3, 2}, {0.5F, -1, -0.25F, 2, 1, 0.75F});
  Session session(graph);
  export_graph_def(graph, at("whole.pb"));
  export_frozen_graph(session, {gradient}, at("frozen.pb"));
  for (const char* file : {"whole.pb", "frozen.pb"}) {
    const Graph again;
    const Model model = import_model(again, at(file));
    expect_near(Session(again).run(model.tensor("gradient"), {{model.tensor("x"), value}}),
                session.run(gradient, {{x, value}}));
  }
}

}  // namespace
}  // namespace kiln::test
