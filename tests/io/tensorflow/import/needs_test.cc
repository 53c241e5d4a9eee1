// A node that a run does not need stops neither the run nor the import. control_test.cc has the
// cases that TensorFlow can run too.
#include <string>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

class Needs : public FolderTest {
 protected:
  Model import(const std::string& text, const ImportOptions& options = {}) {
    graph_.set_warning_handler({});
    return import_model(graph_, put(at("model.pbtxt"), text), options);
  }
  const Graph& graph() const { return graph_; }
  float run(const Model& model, const std::string& fetch, float x = 2) const {
    return Session(graph_)
        .run(model.tensor(fetch), {{model.tensor("x"), Tensor::scalar(x)}})
        .item<float>();
  }

 private:
  Graph graph_;
};

std::string vector_of_three() {
  return constant("c", "tensor_shape { dim { size: 3 } } float_val: 1");
}

TEST_F(Needs, AnInvalidNodeFailsOnlyItsRuns) {
  const Model model =
      import(placeholder("x") + vector_of_three() + node("y", "Neg", {"x"}) +
             node("product", "MatMul", {"c", "c"}) + node("after", "Neg", {"product"}) +
             node("mistyped", "Neg", {"c"}, attr("T", "type: DT_INT32")));
  EXPECT_EQ(run(model, "y"), -2);
  EXPECT_ERROR(InvalidArgumentError, run(model, "after"), "'product'", "model.pbtxt", "rank");
  EXPECT_ERROR(InvalidArgumentError, run(model, "mistyped"), "takes int32");
  EXPECT_ERROR(InvalidArgumentError, gradients(model.tensor("after"), {model.tensor("c")}),
               "'product'");
  EXPECT_EQ(Session(graph()).run(model.tensor("after"),
                                 {{model.tensor("product"), Tensor::scalar(3.0F)}}),
            Tensor::scalar(-3.0F));
}

TEST_F(Needs, AGradientThroughAVariantIsRefusedAndNotLeftOut) {
  const std::string floats = "list { type: DT_FLOAT }";
  const Model model = import(
      placeholder("x") +
      node("box", "CompositeTensorVariantFromComponents", {"x"}, attr("Tcomponents", floats)) +
      node("unboxed", "CompositeTensorVariantToComponents", {"box"}, attr("Tcomponents", floats)) +
      node("y", "AddV2", {"unboxed", "x"}));
  EXPECT_ERROR(UnimplementedError, gradients(model.tensor("y"), {model.tensor("x")}), "'unboxed'");
}

TEST_F(Needs, AnInputMapThatDoesNotFitFailsTheImport) {
  const Output three = ops::zeros(graph(), {3});
  EXPECT_ERROR(InvalidArgumentError,
               import(placeholder("x") + node("n", "Neg", {"x"}) + node("y", "MatMul", {"n", "n"}),
                      {.input_map = {{"x", three}}}),
               "'y'");
}

TEST_F(Needs, AFrozenVariableIsUpdatedOnlyInTheBranchNotTaken) {
  const Model model =
      import(placeholder("x") + constant("mean", "float_val: 5") + constant("zero", "") +
             node("training", "Less", {"x", "zero"}) + node("s", "Switch", {"x", "training"}) +
             node("reference", "RefSwitch", {"mean", "training"}) +
             node("update", "AssignSub", {"reference:1", "s:1"}) +
             node("t", "Identity", {"s:1", "^update"}) + node("f", "Add", {"s", "reference"}) +
             node("y", "Merge", {"f", "t"}));
  EXPECT_EQ(run(model, "y"), 7);
  EXPECT_ERROR(InvalidArgumentError, run(model, "y", -2), "'update'", "must be a variable");
}

TEST_F(Needs, ALoopThatCannotKeepItsShapeLoads) {
  const Model model = import(
      placeholder("x") + vector_of_three() + node("y", "Neg", {"x"}) +
      node("enter", "Enter", {"x"}, attr("frame_name", "s: 'l'")) +
      node("three", "Enter", {"c"}, attr("frame_name", "s: 'l'") + attr("is_constant", "b: true")) +
      node("merge", "Merge", {"enter", "next"}, attr("_output_shapes", "list { shape {} }")) +
      node("equal", "Equal", {"merge", "merge"}) + node("cond", "LoopCond", {"equal"}, "") +
      node("switch", "Switch", {"merge", "cond"}) + node("wide", "Identity", {"three", "^in"}) +
      node("in", "Identity", {"switch:1"}) + node("next", "NextIteration", {"wide"}) +
      node("exit", "Exit", {"switch"}));
  EXPECT_EQ(run(model, "y"), -2);
  EXPECT_ERROR(InvalidArgumentError, run(model, "exit"), "kept_shape", "[3]");
}

// As TensorFlow 2 writes a function: each result waits for everything stateful. `extra` is one more
// such node, named "extra". Kiln cannot run the look-up, since its table is really a queue.
std::string classifier(const std::string& extra = node("extra", "NoOp", {}, "")) {
  std::string body;
  for (const std::string& item :
       {node("find", "LookupTableFindV2", {"table", "a", "a"},
             attr("Tin", "type: DT_FLOAT") + attr("Tout", "type: DT_FLOAT")),
        node("text", "StatsAggregatorSummary", {"a"}),
        node("twice", "Add", {"find:values:0", "find:values:0"}), extra,
        node("done", "NoOp", {"^find", "^extra"}, ""), node("score", "Neg", {"a", "^done"}),
        node("label", "Identity", {"twice:z:0", "^done"})}) {
    body += "node_def" + item.substr(std::string("node").size());
  }
  return placeholder("x") + node("table", "FIFOQueueV2", {}, "") +
         node("call", "StatefulPartitionedCall", {"x", "table"}, attr("f", "func { name: 'f' }")) +
         "library { function { signature { name: 'f' input_arg { name: 'a' type: DT_FLOAT } "
         "input_arg { name: 'table' type: DT_RESOURCE } output_arg { name: 's' type: DT_FLOAT } "
         "output_arg { name: 'l' type: DT_FLOAT } output_arg { name: 't' type: DT_STRING } } " +
         body +
         "ret { key: 's' value: 'score:y:0' } ret { key: 'l' value: 'label:output:0' } "
         "ret { key: 't' value: 'text:summary:0' } control_ret { key: 'find' value: 'find' } } }";
}

TEST_F(Needs, ACallComputesOnlyTheResultsThatAreNeeded) {
  const Model model = import(classifier());
  EXPECT_EQ(run(model, "call:0"), -2);
  EXPECT_ERROR(UnimplementedError, run(model, "call:1"), "LookupTableFindV2");
  EXPECT_EQ(model.tensor("call:2").dtype(), DType::kString);
  EXPECT_ERROR(UnimplementedError, run(model, "call:2"), "StatsAggregatorSummary");
}

TEST_F(Needs, AFrozenCallHoldsOnlyTheResultsThatAreNeeded) {
  const Output score = import(classifier()).tensor("call:0");
  export_frozen_graph(Session(graph()), {score}, at("frozen.pbtxt"), {.as_text = true});
  EXPECT_THAT(bytes_in(at("frozen.pbtxt")), testing::Not(testing::HasSubstr("Table")));
  EXPECT_EQ(run(import_model(graph(), at("frozen.pbtxt")), "call:0"), -2);
}

TEST_F(Needs, ACallNeverSkipsAnEffect) {
  const Model model = import(classifier(
      node("extra", "LookupTableInsertV2", {"table", "a", "a"}, attr("Tin", "type: DT_FLOAT"))));
  EXPECT_ERROR(UnimplementedError, run(model, "call:0"), "LookupTableInsertV2");
}

TEST_F(Needs, ATensorInsideAFunctionCanBeFedAndFetched) {
  for (const char* prefix : {"", "", "scope"}) {
    const Model model = import(classifier(), {.prefix = prefix});
    EXPECT_EQ(run(model, "call/score"), -2);
    EXPECT_EQ(Session(graph()).run(model.tensor("call:1"),
                                   {{model.tensor("call/find:0"), Tensor::scalar(4.0F)}}),
              Tensor::scalar(8.0F));
  }
}

std::string handle(const std::string& name, const std::string& shared_name,
                   const std::string& dtype = "DT_FLOAT") {
  return node(name, "VarHandleOp", {},
              attr("dtype", "type: " + dtype) + attr("shape", "shape {}") +
                  attr("shared_name", "s: '" + shared_name + "'"));
}

using SharedNames = Needs;

TEST_F(SharedNames, JoinTheHandlesOfOneFileOnly) {
  const Model first = import(handle("a", "w") + handle("b", "w"));
  const Model second = import(handle("c", "w"));
  EXPECT_EQ(first.tensor("a").name(), first.tensor("b").name());
  EXPECT_EQ(graph().get_operation_by_name("b").inputs().at(0).name(), "a:0");
  export_graph_def(graph(), at("both.pb"));
  const Graph again;
  const Model both = import_model(again, at("both.pb"));
  EXPECT_NE(both.tensor("a").name(), both.tensor("c").name());
}

TEST_F(SharedNames, GiveOneVariableToTrainAndToSave) {
  const Model model = import("graph_def { " + handle("a", "w") + handle("b", "w") +
                             "} collection_def { key: 'trainable_variables' value { node_list { "
                             "value: ['a:0', 'b:0'] } } }");
  ASSERT_EQ(graph().trainable_variables().size(), 1);
  const Variable variable = graph().trainable_variables()[0];
  Session session(graph());
  session.write(variable, Tensor::scalar(3.0F));
  Session other(graph());
  model.saver().restore(other, model.saver().save(session, at("shared")));
  EXPECT_EQ(other.read(variable), Tensor::scalar(3.0F));
}

TEST_F(SharedNames, LeaveAnonymousHandlesApart) {
  const std::string anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  const Model model = import(handle("a", anonymous) + handle("b", anonymous));
  EXPECT_NE(model.tensor("a").name(), model.tensor("b").name());
}

TEST_F(SharedNames, RefuseAHandleOfAnotherDtype) {
  const Model model = import(placeholder("x") + handle("a", "w") + handle("b", "w", "DT_INT32") +
                             node("y", "ReadVariableOp", {"b"}, attr("dtype", "type: DT_INT32")));
  EXPECT_ERROR(InvalidArgumentError, run(model, "y"), "'b'", "shared_name", "'a'");
}

}  // namespace
}  // namespace kiln::test
