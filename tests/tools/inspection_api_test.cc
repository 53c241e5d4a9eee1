// The public API that the kiln program looks at a model through.
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

template <class Handle>
std::vector<std::string> names_of(const std::vector<Handle>& handles) {
  std::vector<std::string> names;
  names.reserve(handles.size());
  for (const Handle& handle : handles) names.push_back(handle.name());
  return names;
}

class Inspection : public FolderTest {
 protected:
  Model import_text(const std::string& text) {
    return import_model(graph, put(at("model.pbtxt"), text));
  }

  // Kiln lacks both "Unheard" and "Unseen". Only the second gives numbers.
  Model import_pipeline() {
    return import_text(node("text", "Placeholder", {}, attr("dtype", "type: DT_STRING")) +
                       placeholder("x") +
                       node("words", "Unheard", {"text"}, attr("T", "type: DT_STRING")) +
                       node("number", "Unseen", {"words"}) + node("y", "AddV2", {"number", "x"}) +
                       node("z", "Tanh", {"x"}));
  }

  Graph graph;
};

TEST_F(Inspection, GivesAttributesWithDefaultsAndDerivedOnes) {
  const Model model =
      import_text(constant("a", "tensor_shape { dim { size: 1 } dim { size: 1 } } float_val: 2") +
                  node("b", "MatMul", {"a", "a"}, attr("transpose_a", "b: true")));
  const Attributes attributes = model.operation("b").attributes();
  EXPECT_THAT(attributes.names(), ElementsAre("T", "transpose_a", "transpose_b"));
  EXPECT_EQ(attributes.get_dtype("T"), DType::kFloat32);
  EXPECT_EQ(attributes.kind("transpose_a"), Attributes::Kind::kBool);
  EXPECT_TRUE(attributes.get_bool("transpose_a"));
  EXPECT_FALSE(attributes.get_bool("transpose_b"));
  EXPECT_THAT([&] { attributes.kind("axis"); },
              ThrowsMessage<InvalidArgumentError>(HasSubstr("'axis'")));
  EXPECT_EQ(model.operation("a").attributes().get_tensor("value"), Tensor::full<float>({1, 1}, 2));
}

TEST_F(Inspection, GivesTheListsOfAnOpThatKilnLacks) {
  const Model model = import_text(node(
      "odd", "Unheard", {},
      attr("keys", "list { s: 'a' s: 'b' }") + attr("types", "list { type: DT_INT32 }") +
          attr("shapes", "list { shape { dim { size: 3 } } }") + attr("f", "func { name: 'g' }")));
  const Attributes attributes = model.operation("odd").attributes();
  EXPECT_THAT(attributes.names(), ElementsAre("keys", "shapes", "types"));
  EXPECT_EQ(attributes.kind("keys"), Attributes::Kind::kStrings);
  EXPECT_THAT(attributes.get_strings("keys"), ElementsAre("a", "b"));
  EXPECT_THAT(attributes.get_dtypes("types"), ElementsAre(DType::kInt32));
  EXPECT_THAT(attributes.get_shapes("shapes"), ElementsAre(Shape({3})));
}

TEST_F(Inspection, SaysWhereANodeIsFromAndWhetherItRuns) {
  const Model model = import_pipeline();
  const Operation built = ops::constant(graph, Tensor::full<float>({1000}, 1));
  EXPECT_THAT(model.operation("y").file(), HasSubstr("model.pbtxt"));
  EXPECT_EQ(built.file(), "");
  EXPECT_GE(built.bytes(), 4000);
  EXPECT_LE(built.bytes(), graph.bytes());
  EXPECT_EQ(graph.get_operations()[built.position()], built);
  EXPECT_TRUE(built.runnable());
  EXPECT_EQ(built.why_not_runnable(), "");
  EXPECT_FALSE(model.operation("number").runnable());
  EXPECT_EQ(model.operation("number").why_not_runnable(), "Kiln cannot run Unseen");
  EXPECT_THROW(Operation().attributes(), FailedPreconditionError);
}

TEST_F(Inspection, TellsAVariableFromItsAlias) {
  const Model model = import_model(graph, fixture("renamed"));
  const Variable variable(model.tensor("w"));
  EXPECT_TRUE(variable.op().is_variable());
  EXPECT_FALSE(ops::identity(variable).op().is_variable());
}

TEST_F(Inspection, FindsTheBranchThatANodeIsIn) {
  const Output flag = ops::placeholder(graph, DType::kBool, {});
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  Output inside;
  const Output y =
      ops::cond(flag, [&] { return inside = ops::tanh(x); }, [&] { return Output(x); });
  EXPECT_EQ(inside.op().depth(), 1);
  EXPECT_EQ(inside.op().owner(), y.op());
  EXPECT_EQ(y.op().depth(), 0);
  EXPECT_FALSE(y.op().owner());
  EXPECT_THROW(needed_operations({.fetches = {inside}}), InvalidArgumentError);
}

TEST_F(Inspection, ListsWhatARunLacksAndTheFeedsThatGetPastIt) {
  const Model model = import_pipeline();
  StepSpec run = {.fetches = {model.tensor("y")}};
  const std::vector<MissingOp> missing = missing_ops(needed_operations(run));
  ASSERT_EQ(missing.size(), 2);
  EXPECT_EQ(missing[0].op, "Unheard");
  EXPECT_EQ(missing[1].op, "Unseen");
  EXPECT_THAT(names_of(missing[1].nodes), ElementsAre("number"));

  run.feeds = feeds_past_missing_ops(run);
  EXPECT_THAT(names_of(run.feeds), ElementsAre("number:0"));
  EXPECT_THAT(names_of(needed_operations(run)), ElementsAre("x", "y"));
  EXPECT_THAT(feeds_past_missing_ops(run), IsEmpty());
  EXPECT_THAT(feeds_past_missing_ops({.fetches = {model.tensor("z")}}), IsEmpty());
  EXPECT_THAT(needed_operations({}), IsEmpty());
}

TEST_F(Inspection, FollowsAScratchIntoItsGraphButNotIntoAnother) {
  const Model model = import_pipeline();
  graph.finalize();
  const Scratch scratch(graph);
  const Output late = ops::tanh(scratch(model.tensor("y")));
  EXPECT_THAT(names_of(feeds_past_missing_ops({.fetches = {late}})), ElementsAre("number:0"));
  const Graph other;
  EXPECT_THROW(needed_operations({.fetches = {late, ops::constant(other, 1.0F)}}),
               InvalidArgumentError);
}

TEST_F(Inspection, SuggestsEndpoints) {
  const Model model = import_pipeline();
  const Endpoints all = suggest_endpoints(graph);
  EXPECT_THAT(names_of(all.inputs), ElementsAre("x:0", "number:0"));
  EXPECT_THAT(names_of(all.unused_inputs), ElementsAre("text:0"));
  EXPECT_THAT(names_of(all.outputs), ElementsAre("y:0", "z:0"));
  EXPECT_THAT(names_of(suggest_endpoints(graph, {model.tensor("z")}).inputs), ElementsAre("x:0"));
  const Endpoints one = endpoints_of({.fetches = {model.tensor("z")}});
  EXPECT_THAT(names_of(one.inputs), ElementsAre("x:0"));
  EXPECT_THAT(one.unused_inputs, IsEmpty());
}

TEST_F(Inspection, GivesTheBackEdgeOfALoopThatStaysFlat) {
  const Model model = import_text(placeholder("x") + node("merge", "Merge", {"x", "next"}) +
                                  node("next", "NextIteration", {"merge"}));
  EXPECT_THAT(names_of(model.operation("merge").inputs()), ElementsAre("x:0"));
  EXPECT_THAT(names_of(back_edges(model.operation("merge"))), ElementsAre("next:0"));
  EXPECT_THAT(back_edges(model.operation("next")), IsEmpty());
}

TEST_F(Inspection, ReadsAFeedOfEitherKindAndNamesAWrongOne) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 2, 2, 3}, {.name = "x"});
  const Tensor sevens = Tensor::full<float>({1, 2, 2, 3}, 7);
  write_npy(at("array"), Tensor::full<int>({1, 2, 2, 3}, 7));
  write_png(at("image"), Tensor::full<int>({2, 2}, 7));
  EXPECT_EQ(read_feed(at("array"), x), sevens);
  EXPECT_EQ(read_feed(at("image"), x), sevens);
  write_npy(at("flat"), Tensor::full<int>({3}, 7));
  EXPECT_THAT([&] { read_feed(at("flat"), x); },
              ThrowsMessage<InvalidArgumentError>(HasSubstr("flat: cannot feed 'x:0'")));
}

TEST_F(Inspection, WritesAWholeFileAndPrintableText) {
  write_whole_file(put(at("note"), "the old text"), printable("a\033") + format_bytes(1536));
  EXPECT_EQ(bytes_in(at("note")), "a\\x1b1.5 KiB");
  EXPECT_THAT([&] { write_whole_file(at("note") / "inside", ""); },
              ThrowsMessage<Error>(HasSubstr("inside")));
}

}  // namespace
}  // namespace kiln::test
