// Importing and exporting control flow and functions.
#include <string>
#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/io/tensorflow/graphs.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

// The cases of make_control_fixtures.py, in one of TensorFlow's two forms.
class Fixture : public FolderTest, public testing::WithParamInterface<const char*> {
 protected:
  static Path folder() { return fixture(GetParam()); }
  static std::string output_of(const std::string& key) {
    return "out/" + key.substr(0, key.find('.'));
  }

  Tensor run(const Graph& graph, const Model& model, const std::string& key) const {
    Session session(graph);
    if (!model.saver().variables().empty()) model.saver().restore(session, folder() / "model");
    const Output output = model.tensor(output_of(key));
    if (!graph.find_operation("flag")) return session.run(output, {{model.tensor("x"), x_}});
    return session.run(output, {{model.tensor("x"), x_},
                                {model.tensor("flag"), Tensor::scalar(key.ends_with('1'))}});
  }

  void check(const Graph& graph, const Model& model, const std::string& key) const {
    SCOPED_TRACE(key);
    EXPECT_NO_THROW(expect_near(run(graph, model, key), expected_.at(key)));
  }

  std::vector<std::string> keys() const {
    std::vector<std::string> all;
    for (const auto& [key, value] : expected_) {
      if (key != "x") all.push_back(key);
    }
    return all;
  }

  const Tensor& x() const { return x_; }
  const Tensor& expected(const std::string& key) const { return expected_.at(key); }

 private:
  NamedTensors expected_ = read_npz(folder() / "expected.npz");
  Tensor x_ = expected_.at("x");
};

TEST_P(Fixture, AgreesWithTensorFlow) {
  const Graph graph;
  const Model model = import_model(graph, folder());
  ASSERT_GT(keys().size(), 20);
  for (const std::string& key : keys()) check(graph, model, key);
}

TEST_P(Fixture, AgreesAfterExport) {
  const Graph first;
  Session session(first);
  const Model original = import_model(first, folder());
  original.restore(session);
  original.saver().save(session, at("model"));
  const Graph graph;
  const Model model = import_model(graph, at("model.meta"));
  for (const std::string& key : keys()) check(graph, model, key);
}

TEST_P(Fixture, AgreesWhenCalledAndAsASavedModel) {
  const Graph graph;
  graph.set_warning_handler({});  // Some cases have a table that is never filled.
  const Model model = import_model(graph, folder());
  const Output input = ops::placeholder(graph, DType::kFloat32, model.tensor("x").shape());
  for (const std::string& key : keys()) {
    SCOPED_TRACE(key);
    const Output flag = ops::constant(graph, key.ends_with('1'));
    const Output y = model.call({{"x", input}, {"flag", flag}}, {output_of(key)})[0];
    Session session(graph);
    model.saver().restore(session, folder() / "model");
    EXPECT_NO_THROW(expect_near(session.run(y, {{input, x()}}), expected(key)));
    model.saver().restore(session, folder() / "model");  // The run may have written.
    export_saved_model(session, at("served"), {{"s", {{{"x", input}}, {{"y", y}}}}});

    const Graph again;
    const Model served = import_model(again, at("served"));
    Session other(again);
    served.restore(other);
    const Signature call = served.signature("s");
    EXPECT_NO_THROW(
        expect_near(other.run(call.output("y"), {{call.input("x"), x()}}), expected(key)));
  }
}

TEST_P(Fixture, FreezesUnlessItWrites) {
  const Graph first;
  Session session(first);
  const Model original = import_model(first, folder());
  original.restore(session);
  for (const std::string& key : keys()) {
    const auto freeze = [&] {
      export_frozen_graph(session, {original.tensor(output_of(key))}, at("frozen.pb"));
    };
    if (key.starts_with("writes")) {
      EXPECT_ERROR(InvalidArgumentError, freeze(), "which writes a variable");
      continue;
    }
    freeze();
    const Graph graph;
    check(graph, import_model(graph, at("frozen.pb")), key);
  }
}

TEST_P(Fixture, AssertKeepsItsText) {
  const Graph graph;
  const Model model = import_model(graph, folder());
  EXPECT_ERROR(InvalidArgumentError,
               Session(graph).run(model.tensor("out/guarded_assert"),
                                  {{model.tensor("x"), Tensor::full({1, 3}, -2.0F)}}),
               "x must be positive:", "-2");
}

TEST_P(Fixture, ABranchThatCannotRunFailsWhenItIsTaken) {
  const Graph graph;
  const Model model = import_model(graph, folder());
  Session session(graph);
  const Feeds negative = {{model.tensor("x"), Tensor::full({4, 3}, -2.0F)}};
  EXPECT_ERROR(InvalidArgumentError,
               session.run(model.tensor("out/impossible_shape_in_untaken_branch"), negative),
               "Slice");
  EXPECT_ERROR(FailedPreconditionError,
               session.run(model.tensor("out/table_in_untaken_branch"), negative),
               "LookupTableFindV2");
}

TEST_P(Fixture, ALoopIsDifferentiatedWithoutItsUnneededValues) {
  const Graph graph;
  const Model model = import_model(graph, folder());
  const Output x = model.tensor("x");
  const Output gradient = gradients(model.tensor("out/table_behind_another_value_of_loop"), {x})[0];
  EXPECT_EQ(Session(graph).run(gradient, {{x, Tensor::full({1, 3}, 1.0F)}}),
            Tensor::full({1, 3}, 1 + 1 + 0.5F + 0.25F));
}

INSTANTIATE_TEST_SUITE_P(Control, Fixture, testing::Values("control_1", "control_2"));

TEST(Accumulators, ALoopThatTensorFlowDifferentiatedIsReplayedUnderALimit) {
  const Graph graph;
  const Model model = import_model(graph, fixture("control_2"));
  const StepSpec spec{{model.tensor("x")}, {model.tensor("out/gradient_of_long_loop")}};
  const Tensor x = Tensor::full({2048, 3}, 0.5F);
  Session free(graph, {.threads = 1});
  model.restore(free);
  Step whole = free.prepare(spec);
  const Tensor want = whole({x})[0];

  Session tight(graph, {.threads = 1, .memory_limit = free.memory().total() / 4});
  model.restore(tight);
  Step step = tight.prepare(spec);
  expect_near(step({x})[0], want);
  const std::vector<ReplayedLoop> loops = step.peak_memory().recomputed.loops;
  ASSERT_EQ(loops.size(), 1);
  EXPECT_EQ(loops[0].iterations, 100);
}

TEST(Lifting, FailsOnlyWhatItCannotLift) {
  const Graph graph;
  const Model model = import_model(graph, fixture("control_1"));
  Session session(graph);
  EXPECT_ERROR(UnimplementedError,
               session.run(model.tensor("gradient_of_loop_left_alone/gradient")),
               "TensorArrayGradV3");
  EXPECT_ERROR(UnimplementedError, session.run(model.tensor("merge_index/unmerged")),
               "merge_index/lone");
}

TEST(Lifting, RefusesAnArrayThatALoopWritesOnlyThroughItsHandle) {
  const Graph graph;
  const Model model = import_model(graph, fixture("control_1"));
  EXPECT_ERROR(UnimplementedError,
               Session(graph).run(model.tensor("array_written_in_loop_left_alone/stacked"),
                                  {{model.tensor("x"), Tensor::full({1, 3}, 1.0F)}}),
               "TensorArrayGatherV3 after the write", "while/TensorArrayWrite");
}

TEST(Lifting, FeedsPastOnlyTheAssertionsThatCannotRun) {
  const Graph graph;
  const Model model = import_model(graph, fixture("control_2"));
  const auto doubled = [&](float x) {
    return Session(graph).run(
        model.tensor("assertions_on_a_table/doubled"),
        {{model.tensor("x"), Tensor::full({1, 3}, x)},
         {model.tensor("assertions_on_a_table/StatefulPartitionedCall/labels"),
          Tensor::full({1}, 4.0F)}});
  };
  EXPECT_EQ(doubled(1), Tensor::full({1}, 8.0F));
  EXPECT_ERROR(InvalidArgumentError, doubled(-1), "x must be positive");
  EXPECT_ERROR(FailedPreconditionError,
               Session(graph).run(model.tensor("assertions_on_a_table/doubled"),
                                  {{model.tensor("x"), Tensor::full({1, 3}, 1.0F)}}),
               "LookupTableFindV2");
}

TEST(Lifting, AMergeCanBeFed) {
  const Graph graph;
  const Model model = import_model(graph, fixture("control_1"));
  const Tensor value =
      Session(graph).run(model.tensor("out/shared_branch"),
                         {{model.tensor("shared_branch/cond/Merge"), Tensor::full({1, 3}, 5.0F)},
                          {model.tensor("shared_branch/cond/Merge_1"), Tensor::full({1, 3}, 3.0F)},
                          {model.tensor("flag"), Tensor::scalar(true)}});
  EXPECT_THAT(value.values<float>(), ElementsAre(15, 15, 15));
}

class HandWritten : public FolderTest {
 protected:
  Model import(const std::string& text) {
    return import_model(graph_, put(at("model.pbtxt"), text));
  }
  float y_for(const Model& model, float x) const {
    return Session(graph_)
        .run(model.tensor("y"), {{model.tensor("x"), Tensor::scalar(x)}})
        .values<float>()[0];
  }

 private:
  Graph graph_;
};

// A function from `a` to the node `b`, with an attribute T.
std::string function(const std::string& name, const std::vector<std::string>& nodes) {
  std::string text = "function { signature { name: '" + name +
                     "' input_arg { name: 'a' type_attr: 'T' } output_arg { name: 'r' type_attr: "
                     "'T' } attr { name: 'T' type: 'type' } } ret { key: 'r' value: 'b:r:0' } ";
  for (const std::string& item : nodes) {
    text += "node_def" + item.substr(std::string("node").size());
  }
  return text + "}\n";
}

// "f0" negates, and each further function calls the one before it once or twice.
std::string tower(int height, bool twice) {
  const std::string type = attr("T", "placeholder: 'T'");
  std::string text = function("f0", {node("b", "Neg", {"a"}, type)});
  for (int i = 1; i < height; ++i) {
    const std::string below = "f" + std::to_string(i - 1);
    text +=
        function("f" + std::to_string(i), {node("once", twice ? below : "Identity", {"a"}, type),
                                           node("b", below, {"once:r:0"}, type)});
  }
  return placeholder("x") + node("y", "f" + std::to_string(height - 1), {"x"}) + "library {" +
         text + "}";
}

TEST_F(HandWritten, FunctionsNestUpToTheLimit) {
  EXPECT_ERROR(ResourceExhaustedError, import(tower(101, false)), "nested 100 deep");
  EXPECT_ERROR(ResourceExhaustedError, import(tower(60, true)), "limit of 1 million");
  EXPECT_EQ(y_for(import(tower(100, false)), 2), -2);
}

TEST_F(HandWritten, AFunctionCannotCallItself) {
  const std::string text = placeholder("x") + node("y", "f", {"x"}) + "library {" +
                           function("f", {node("b", "f", {"a"})}) + "}";
  EXPECT_ERROR(ResourceExhaustedError, import(text), "'f' calls itself", "100");
}

// Negates x inside `depth` conds, with the nodes in no helpful order.
std::string nested_conds(int depth) {
  const auto name = [](const char* kind, int level) { return kind + std::to_string(level); };
  const std::string on_bool = attr("T", "type: DT_BOOL");
  std::string text = node("y", "Identity", {"m0"});
  for (int i = 0; i < depth; ++i) {
    const std::string value = i == 0 ? "x" : name("s", i - 1) + ":1";
    const std::string predicate = i == 0 ? "p" : name("p", i - 1) + ":1";
    text += node(name("m", i), "Merge", {name("m", i + 1), name("s", i)});
    text += node(name("s", i), "Switch", {value, predicate});
    text += node(name("p", i), "Switch", {predicate, predicate}, on_bool);
  }
  return text + node(name("m", depth), "Neg", {name("s", depth - 1) + ":1"}) +
         node("p", "Greater", {"x", "zero"}) + constant("zero", "") + placeholder("x");
}

TEST_F(HandWritten, CondsNestUpToTheLimit) {
  EXPECT_ERROR(ResourceExhaustedError, import(nested_conds(101)), "nested 100 deep");
  const Model model = import(nested_conds(100));
  EXPECT_EQ(y_for(model, 2), -2);
  EXPECT_EQ(y_for(model, -3), -3);
}

TEST_F(HandWritten, StrayWiringLoads) {
  const Model model =
      import(placeholder("x") + node("y", "Neg", {"x"}) + node("exit", "Exit", {"x"}) +
             node("merge", "Merge", {"x", "y"}) + node("next", "NextIteration", {"loop"}) +
             node("loop", "Merge", {"x", "next"}) + node("enter", "Enter", {"x"}) +
             node("bare", "Switch", {}) + node("cond", "LoopCond", {"x"}));
  EXPECT_EQ(y_for(model, 2), -2);
}

TEST_F(HandWritten, AnExitOfAMergeFromOutsideItsLoopFailsOnlyItsRuns) {
  const std::string frame = attr("frame_name", "s: 'loop'") + attr("is_constant", "b: true");
  const Model model =
      import(placeholder("x") + node("y", "Neg", {"x"}) + node("enter", "Enter", {"x"}, frame) +
             node("less", "Less", {"enter", "enter"}) + node("cond", "LoopCond", {"less"}, "") +
             node("merge", "Merge", {"x", "next"}) + node("switch", "Switch", {"merge", "cond"}) +
             node("next", "NextIteration", {"switch:1"}) + node("exit", "Exit", {"switch"}));
  EXPECT_EQ(y_for(model, 2), -2);
  const Output exit = model.tensor("exit");
  EXPECT_ERROR(UnimplementedError,
               Session(exit.graph()).run(exit, {{model.tensor("x"), Tensor::scalar(1.0F)}}),
               "Exit");
}

TEST_F(HandWritten, AVariableThatTakesALoopsValueFailsOnlyItsRuns) {
  const std::string frame = attr("frame_name", "s: 'loop'");
  const std::string loop =
      placeholder("x") + node("enter", "Enter", {"x"}, frame) +
      node("merge", "Merge", {"enter", "next"}) + node("less", "Less", {"merge", "merge"}) +
      node("cond", "LoopCond", {"less"}, "") + node("switch", "Switch", {"merge", "cond"}) +
      node("next", "NextIteration", {"switch:1"});
  const std::string type = attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}");
  const Model model =
      import(loop + node("odd", "VariableV2", {"switch:1"}, type) + node("y", "Neg", {"x"}));
  EXPECT_EQ(y_for(model, 2), -2);
  const Output odd = model.tensor("odd");
  EXPECT_ERROR(UnimplementedError,
               Session(odd.graph()).run(odd, {{model.tensor("x"), Tensor::scalar(1.0F)}}),
               "VariableV2");
}

TEST_F(HandWritten, StrayWiringCannotTakeAnOutputThatIsNotThere) {
  EXPECT_ERROR(InvalidArgumentError,
               import(placeholder("x") + node("enter", "Enter", {"x"}) +
                      node("inside", "Neg", {"enter"}) + node("y", "Neg", {"inside:1"})),
               "'y'", "output 1", "'inside'");
}

}  // namespace
}  // namespace kiln::test
