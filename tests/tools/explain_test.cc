// `kiln explain`, and how it finds the fetches, feeds and shapes that it is not given.
#include <nlohmann/json.hpp>

#include "kiln/kiln.h"
#include "tests/io/graph_text.h"
#include "tests/tools/command_fixture.h"

namespace kiln::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Explain : public CommandTest {
 protected:
  // Writes model.pb, in which y = tanh(x).
  void write_model(const Shape& shape) const {
    const Graph graph;
    ops::tanh(ops::placeholder(graph, DType::kFloat32, shape, {.name = "x"}), {.name = "y"});
    export_graph_def(graph, at("model.pb"));
  }

  Json plan(const std::string& arguments) const {
    return Json::parse(kiln("explain --json " + arguments));
  }

  // The shape that the first fetch is planned with.
  std::string result_shape(const std::string& arguments) const {
    const Json json = plan(arguments);
    return json.at("tensors").at(json.at("results").at(0).get<std::size_t>()).at("shape").dump();
  }

  std::string notes() const { return bytes_in(at("err")); }
};

TEST_F(Explain, NeedsOnlyTheModelAndSaysWhichBatchItTook) {
  EXPECT_THAT(kiln("explain models/saved_model_1"), HasSubstr("MatMul"));
  EXPECT_THAT(notes(), AllOf(HasSubstr("batch of 1"), HasSubstr("--shape x:0=1,4")));
  EXPECT_EQ(result_shape("models/saved_model_1"), "[1,2]");
}

TEST_F(Explain, TakesAShapeFromAFlagOrAFile) {
  EXPECT_EQ(result_shape("models/saved_model_1 --signature serving_default --shape features=7,4"),
            "[7,2]");
  EXPECT_THAT(notes(), Not(HasSubstr("batch")));
  write_npy(at("three.npy"), Tensor::full<float>({3, 4}, 1));
  EXPECT_EQ(result_shape("models/saved_model_1 --feed x=three.npy --fetch y"), "[3,2]");
  write_model(Shape::unknown());
  EXPECT_EQ(result_shape("model.pb --shape x="), "[]");
}

TEST_F(Explain, NamesTheFlagForAnUnknownSize) {
  write_model({kAny, kAny, 3});
  EXPECT_THAT(kiln("explain model.pb", 1), HasSubstr("--shape x:0=N,N,3"));
  EXPECT_THAT(kiln("explain model.pb --shape x=1,5,4", 1),
              AllOf(HasSubstr("does not fit"), HasSubstr("[?, ?, 3]")));
  for (const std::string shape : {"x", "=1", "x=1,,3", "x=-1,5,3", "x=1x5"}) {
    EXPECT_THAT(kiln("explain model.pb --shape " + shape, 2), HasSubstr("NAME=SIZES"));
  }
  write_model(Shape::unknown());
  EXPECT_THAT(kiln("explain model.pb", 1), HasSubstr("--shape x:0=N"));
}

TEST_F(Explain, FeedsPastAMissingOp) {
  put(at("model.pbtxt"), node("noise", "Unheard", {}) + node("y", "Tanh", {"noise"}));
  EXPECT_THAT(kiln("explain model.pbtxt", 1), HasSubstr("--shape noise:0="));
  EXPECT_EQ(result_shape("model.pbtxt --shape noise=5"), "[5]");
}

TEST_F(Explain, AsksForAFetchIfItFindsNoOutput) {
  put(at("model.pbtxt"), constant("one", "float_val: 1"));
  EXPECT_THAT(kiln("explain model.pbtxt", 1),
              AllOf(HasSubstr("model.pbtxt"), HasSubstr("--fetch")));
}

TEST_F(Explain, GivesThePassesAndAPictureOnRequest) {
  write_model({2, 3});
  const Json plain = plan("model.pb");
  EXPECT_TRUE(plain["passes"].empty());
  ASSERT_EQ(plain["kernels"].size(), 1);
  EXPECT_EQ(plain["kernels"][0]["nodes"][0]["name"], "y");

  const Json passes = plan("model.pb --passes --svg arena.svg")["passes"];
  ASSERT_FALSE(passes.empty());
  EXPECT_THAT(bytes_in(at("arena.svg")), HasSubstr("<svg"));
  const std::string program = passes.back()["program"];
  EXPECT_GE(kiln("explain model.pb --passes").size(),
            kiln("explain model.pb").size() + program.size());
}

TEST_F(Explain, ShowsThePlansOfBranches) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {3});
  const Output y = ops::cond(
      ops::placeholder(graph, DType::kBool, {}), [&] { return ops::tanh(x); },
      [&] { return Output(x); });
  ops::identity(y, {.name = "y"});
  export_graph_def(graph, at("model.pb"));
  EXPECT_THAT(plan("model.pb --fetch y")["kernels"].dump(),
              AllOf(HasSubstr(R"("name":"then")"), HasSubstr("Tanh")));
}

}  // namespace
}  // namespace kiln::test
