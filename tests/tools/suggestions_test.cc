// What `kiln inspect` suggests feeding and fetching must work.
#include <nlohmann/json.hpp>

#include "kiln/kiln.h"
#include "tests/io/graph_text.h"
#include "tests/tools/command_fixture.h"

namespace kiln::test {
namespace {

using Json = nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

std::vector<std::string> names_in(const Json& tensors) {
  std::vector<std::string> names;
  for (const Json& tensor : tensors) names.push_back(tensor["name"]);
  return names;
}

Tensor ones_for(const Output& input) {
  Shape shape;
  for (const std::int64_t size : input.shape()) shape.push_back(size == kAny ? 4 : size);
  return Tensor::full(shape, 1).converted(input.dtype());
}

using Suggestions = CommandTest;

TEST_F(Suggestions, GoPastWhatKilnLacksAndStopBeforeIt) {
  const std::string to_float = attr("out_type", "type: DT_FLOAT");
  put(at("model.pbtxt"),
      node("text", "Placeholder", {}, attr("dtype", "type: DT_STRING")) + placeholder("x") +
          placeholder("seed") + node("number", "ParseDialect", {"text"}, to_float) +
          node("noise", "Unheard", {"seed"}) + node("sum", "AddN", {"number", "noise", "x"}) +
          node("label", "SpellOut", {"sum"}));
  const Json report = Json::parse(kiln("inspect model.pbtxt --json"));
  EXPECT_THAT(names_in(report["inputs"]), ElementsAre("x:0", "number:0", "noise:0"));
  EXPECT_THAT(names_in(report["unused_inputs"]), ElementsAre("text:0", "seed:0"));
  EXPECT_THAT(names_in(report["outputs"]), ElementsAre("sum:0"));
}

TEST_F(Suggestions, LeaveOutTheNameOfASaversFile) {
  const Json report = Json::parse(kiln("inspect models/sharded --json"));
  EXPECT_THAT(names_in(report["outputs"]), ElementsAre("y:0"));
}

TEST_F(Suggestions, NeedNoOtherFeedAndNoOpThatKilnLacks) {
  for (const std::string name : {"control_1", "control_2", "gradients_2", "saved_model_2"}) {
    const Json report = Json::parse(kiln("inspect models/" + name + " --json"));
    const Graph graph;
    const Model model = import_model(graph, fixture(name));
    Session session(graph);
    model.restore(session);
    ASSERT_FALSE(report["outputs"].empty());
    Feeds feeds;
    for (const std::string& input : names_in(report["inputs"])) {
      feeds.emplace_back(model.tensor(input), ones_for(model.tensor(input)));
    }
    for (const std::string& output : names_in(report["outputs"])) {
      try {
        session.run(model.tensor(output), feeds);
      } catch (const InvalidArgumentError& error) {
        // The shapes of the feeds are guesses.
        EXPECT_THAT(error.what(), Not(testing::ContainsRegex("feed|fetch"))) << output;
      }
    }
  }
}

TEST_F(Suggestions, ForASavedModelAreThoseOfItsSignatures) {
  const Json report = Json::parse(kiln("inspect models/gradients_2 --json"));
  std::vector<std::string> declared;
  for (const Json& signature : report["signatures"]) {
    declared.push_back(signature["outputs"]["y"]["name"]);
  }
  EXPECT_THAT(names_in(report["outputs"]), testing::UnorderedElementsAreArray(declared));
  EXPECT_EQ(report["inputs"].size(), declared.size());
}

TEST_F(Suggestions, OfferEachKerasWeightOnce) {
  const Path folder = std::filesystem::absolute("io/tensorflow/checkpoint/fixtures/keras_export");
  const Graph graph;
  import_model(graph, folder);
  std::vector<std::string> live;
  for (const Variable& variable : graph.global_variables()) live.push_back(variable.name());
  ASSERT_FALSE(live.empty());
  const Json report = Json::parse(kiln("inspect '" + folder.string() + "' --json"));
  EXPECT_THAT(names_in(report["variables"]), testing::UnorderedElementsAreArray(live));
}

TEST_F(Suggestions, ForOneFetchLeaveOutWhatItDoesNotNeed) {
  const Json report = Json::parse(
      kiln("inspect models/control_2 --json --fetch out/table_behind_another_result_of_call"));
  EXPECT_THAT(names_in(report["inputs"]), ElementsAre("x:0"));
  EXPECT_TRUE(report["unsupported"].empty());
  EXPECT_THAT(names_in(report["ops"]), Not(Contains("ResourceGather")));
}

}  // namespace
}  // namespace kiln::test
