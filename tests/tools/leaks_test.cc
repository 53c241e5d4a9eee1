// What `kiln inspect` calls a leak, and what it does not.
#include <functional>
#include <nlohmann/json.hpp>

#include "kiln/kiln.h"
#include "kiln/train.h"
#include "tests/io/graph_text.h"
#include "tests/tools/command_fixture.h"

namespace kiln::test {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::IsEmpty;

class Leaks : public CommandTest {
 protected:
  static constexpr int kWidth = 12;

  static Tensor square(float value, int size = kWidth) {
    return Tensor::full<float>({size, size}, value);
  }
  Output input() const { return ops::placeholder(graph, DType::kFloat32, {kAny, kWidth}); }
  Variable weights(float value = 1) const {
    return ops::variable(ops::constant(graph, square(value)));
  }
  static void repeat(int times, const std::function<void(int)>& build) {
    for (int i = 0; i < times; ++i) build(i);
  }
  void add_trained_model() const {
    train::Adam().minimize(ops::reduce_mean(ops::tanh(ops::matmul(input(), weights()))));
  }

  Json report() const {
    export_meta_graph(graph, at("model.meta"));
    return Json::parse(kiln("inspect model.meta --json"));
  }
  // Each as "pattern x repeats".
  static std::vector<std::string> leaks_in(const Json& report) {
    std::vector<std::string> found;
    for (const Json& leak : report.at("leaks")) {
      found.push_back(leak["pattern"].get<std::string>() + " x " + leak["repeats"].dump());
    }
    return found;
  }
  std::vector<std::string> leaks() const { return leaks_in(report()); }
  std::vector<std::string> leaks_of_text(const std::string& text) const {
    put(at("model.pbtxt"), text);
    return leaks_in(Json::parse(kiln("inspect model.pbtxt --json")));
  }

  Graph graph;
};

TEST_F(Leaks, AnExpressionFromItsEighthRepeatWhateverItsNames) {
  const Output x = input();
  const auto add = [&](int i) { ops::tanh(x + x, {.name = std::string(i + 1, 'a')}); };
  repeat(7, add);
  EXPECT_THAT(leaks(), IsEmpty());
  add(7);
  const Json found = report();
  ASSERT_THAT(leaks_in(found), ElementsAre("expression x 8"));
  const Json& leak = found["leaks"][0];
  EXPECT_EQ(leak["nodes"], 16);
  EXPECT_EQ(leak["example"], "aaaaaaaa");
  EXPECT_EQ(leak["ops"][1]["name"], "Tanh");
  EXPECT_THAT(kiln("inspect model.meta"),
              testing::AllOf(testing::HasSubstr("8 times, 16 nodes"),
                             testing::HasSubstr(leak["cure"].get<std::string>())));
  EXPECT_THAT(Json::parse(kiln("inspect model.meta --json --fetch aaa"))["leaks"], IsEmpty());
}

TEST_F(Leaks, OfOneLoopComeApartWithTheLargestFirst) {
  const Variable w = weights();
  const Variable other = weights();
  const Output loss = ops::reduce_mean(ops::matmul(ops::matmul(input(), w), other));
  repeat(10, [&](int i) {
    ops::assign(w, square(static_cast<float>(i)));
    ops::assign(other, square(static_cast<float>(i)));
    ops::reduce_mean(ops::constant(graph, square(static_cast<float>(i), 256)));
    ops::global_variables_initializer(graph);
    ops::tanh(ops::tanh(ops::tanh(loss)));
  });
  EXPECT_THAT(leaks(),
              ElementsAre("constant x 10", "assign x 10", "expression x 10", "initializer x 10"));
}

TEST_F(Leaks, AnOptimizersStep) {
  const Output loss = ops::reduce_mean(ops::tanh(ops::matmul(input(), weights())));
  train::Adam adam;
  repeat(10, [&](int) { adam.minimize(loss); });
  EXPECT_THAT(leaks(), ElementsAre("gradient x 10"));
}

TEST_F(Leaks, AChainButNoIterativeMethod) {
  const Output x = input();
  Output root = x;
  Output polynomial = x;
  repeat(20, [&](int) { root = 0.5F * (root + x / root); });
  repeat(20, [&](int i) { polynomial = polynomial * x + static_cast<float>(i); });
  EXPECT_THAT(leaks(), IsEmpty());
  Output mean = x;
  repeat(10, [&](int) { mean = 0.9F * mean + 0.1F * x; });
  EXPECT_THAT(leaks(), ElementsAre("expression x 10"));
}

TEST_F(Leaks, AGrowingListButNoDenseNet) {
  std::vector<Output> layers = {input(), input()};
  repeat(12, [&](int) { layers.push_back(ops::tanh(ops::concat(layers, 1))); });
  EXPECT_THAT(leaks(), IsEmpty());
  std::vector<Output> history;
  repeat(12, [&](int i) {
    history.push_back(ops::constant(graph, static_cast<float>(i)));
    ops::reduce_mean(ops::stack(history));
  });
  EXPECT_THAT(leaks(), ElementsAre("constant x 12"));
}

TEST_F(Leaks, ATrainingGraphImportedThreeTimes) {
  add_trained_model();
  export_meta_graph(graph, at("trained.meta"));
  graph = Graph();
  graph.set_warning_handler({});
  repeat(2, [&](int) { import_model(graph, at("trained.meta")); });
  EXPECT_THAT(leaks(), IsEmpty());
  import_model(graph, at("trained.meta"));
  const Json found = report();
  EXPECT_THAT(leaks_in(found), ElementsAre("import x 3"));
  EXPECT_EQ(found["copies"], 3);
}

TEST_F(Leaks, AModelThatRanBeforeItWasBuiltAgainButNoEnsemble) {
  const auto add_model = [&] { ops::tanh(ops::matmul(input(), weights())); };
  repeat(10, [&](int) { add_model(); });
  ops::global_variables_initializer(graph);
  EXPECT_THAT(leaks(), IsEmpty());
  graph = Graph();
  repeat(3, [&](int) {
    add_model();
    ops::global_variables_initializer(graph);
  });
  EXPECT_THAT(leaks(), ElementsAre("model x 3"));
}

TEST_F(Leaks, ANetUnrolledAnewToEachLength) {
  const Variable w = weights();
  repeat(10, [&](int i) {
    Output state = ops::constant(graph, square(static_cast<float>(i)));
    repeat(10 + i, [&](int) { state = ops::tanh(ops::matmul(state, w)); });
  });
  EXPECT_THAT(leaks(), ElementsAre("model x 10"));
}

TEST_F(Leaks, TwentyMebibytesOfConstantsUsedOrNot) {
  const auto expect_leak = [&](const char* leak) {
    const Json found = report();
    ASSERT_THAT(leaks_in(found), ElementsAre(leak));
    EXPECT_GE(found["leaks"][0]["bytes"], 20 << 20);
    graph = Graph();
  };
  const auto mean_of = [&](int i, int size) {
    const NameScope scope(graph, "step");
    return ops::reduce_mean(ops::constant(graph, square(static_cast<float>(i + 1), size)));
  };
  repeat(5, [&](int i) { mean_of(i, 1024); });
  expect_leak("constant x 5");

  std::vector<Output> means;
  repeat(20, [&](int i) { means.push_back(mean_of(i, 512)); });
  ops::stack(means);
  expect_leak("constant x 20");

  Output x = ops::placeholder(graph, DType::kFloat32, {1, 512});
  repeat(20, [&](int) { x = ops::matmul(x, square(1, 512)); });
  expect_leak("constant x 20");
}

TEST_F(Leaks, NotTheLayersOfAFrozenModel) {
  Output x = ops::placeholder(graph, DType::kFloat32, {1, 512});
  repeat(20, [&](int i) { x = ops::matmul(x, square(static_cast<float>(i), 512)); });
  EXPECT_THAT(leaks(), IsEmpty());
}

TEST_F(Leaks, NotAnUnrolledRnnWithAnOutputAndALeftoverInEachStep) {
  const Variable w = weights();
  Output state = input();
  repeat(1100, [&](int) {
    state = ops::tanh(ops::matmul(state, w));
    ops::argmax(state, 1);
    ops::reduce_mean(w);
  });
  const Json found = report();
  EXPECT_THAT(leaks_in(found), IsEmpty());
  ASSERT_FALSE(found["families"].empty());
  for (const Json& family : found["families"]) EXPECT_EQ(family["likely_leak"], false);
}

TEST_F(Leaks, NotACostOverLabelsOrAMetricForEachClass) {
  const Output x = input();
  const Variable w = weights();
  Output cost = ops::constant(graph, 0.0F);
  repeat(kWidth, [&](int i) {
    cost =
        cost + ops::reduce_mean(ops::matmul(x + ops::one_hot(ops::constant(graph, i), kWidth), w));
  });
  train::Adam().minimize(cost);
  const auto add_metric = [&](int i) { ops::reduce_mean(ops::gather(x, i % kWidth, {.axis = 1})); };
  repeat(kWidth, add_metric);
  EXPECT_THAT(leaks(), IsEmpty());
  repeat(kWidth, add_metric);
  EXPECT_THAT(leaks(), ElementsAre("expression x 24"));
}

TEST_F(Leaks, NotWhatALoopOverVariablesBuildsOrLeavesBehind) {
  std::vector<Variable> variables;
  repeat(20, [&](int) { variables.push_back(weights()); });
  const Output x = input();
  for (const Variable& variable : variables) {
    ops::assign(variable, ops::placeholder(graph, DType::kFloat32, variable.shape()));
    ops::assign(variable, square(0));
    ops::tanh(x);
    ops::constant(graph, 1);
  }
  EXPECT_THAT(leaks(), IsEmpty());
}

TEST_F(Leaks, NotTheWeightsThatAFunctionCaptures) {
  const std::string matrix = "tensor_shape { dim { size: 1024 } dim { size: 1024 } } float_val: 2";
  const auto in_function = [](std::string node) { return node.insert(4, "_def"); };
  std::string text =
      "library { function { signature { name: 'f' input_arg { name: 'x' type: DT_FLOAT } "
      "output_arg { name: 'y' type: DT_FLOAT } } " +
      in_function(constant("a", matrix)) + in_function(constant("b", matrix)) +
      in_function(node("xa", "Mul", {"x", "a:output:0"})) +
      in_function(node("xab", "Mul", {"xa:z:0", "b:output:0"})) +
      "ret { key: 'y' value: 'xab:z:0' } } }";
  repeat(4, [&](int i) {
    const std::string n = std::to_string(i);
    text += placeholder("x_" + n) + node("call_" + n, "f", {"x_" + n}, "");
  });
  repeat(40, [&](int i) { text += placeholder("unknown_" + std::to_string(i)); });
  EXPECT_THAT(leaks_of_text(text), IsEmpty());
}

TEST_F(Leaks, SaversAndSummaries) {
  const auto text_constant = [](const std::string& name, const std::string& text, bool is_list) {
    return constant(name,
                    std::string(is_list ? "tensor_shape { dim { size: 1 } } " : "") +
                        "string_val: '" + text + "'",
                    "DT_STRING");
  };
  const std::string model =
      node("w", "VariableV2", {}, attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}"));
  std::string savers;
  std::string summaries;
  std::string scores;
  repeat(9, [&](int i) {
    const std::string n = std::to_string(i);
    savers += text_constant("file" + n, "model", false) + text_constant("keys" + n, "w", true) +
              text_constant("slices" + n, "", true) +
              node("save" + n, "SaveV2", {"file" + n, "keys" + n, "slices" + n, "w"},
                   attr("dtypes", "list { type: DT_FLOAT }"));
    const std::string summary = constant("value" + n, "float_val: " + n) +
                                node("summary" + n, "ScalarSummary", {"tag" + n, "value" + n});
    summaries += text_constant("tag" + n, i == 0 ? "loss" : "loss_" + n, false) + summary;
    scores += text_constant("tag" + n, "score_" + n, false) + summary;
  });
  EXPECT_THAT(leaks_of_text(model + savers), ElementsAre("saver x 9"));
  EXPECT_THAT(leaks_of_text(summaries), ElementsAre("summary x 9"));
  EXPECT_THAT(leaks_of_text(scores), IsEmpty());
}

TEST_F(Leaks, InATensorBoardLog) {
  const Path log = std::filesystem::absolute("io/model/fixtures/log");
  EXPECT_THAT(leaks_in(Json::parse(kiln("inspect '" + log.string() + "' --json"))),
              ElementsAre("expression x 10"));
}

}  // namespace
}  // namespace kiln::test
