// The blow-up patterns leak where they say they do, and their cures cure them.
#include "bench/blowup/patterns.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "bench/models.h"

namespace kiln::bench {
namespace {

using ::testing::Contains;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

// A pattern, and the first code in its loop that adds a node.
struct Culprit {
  std::string pattern;
  std::string file;
  std::string code;

  // "file:line", found by reading the source.
  std::string location() const {
    std::ifstream source("../bench/" + file);
    const std::string name = file.substr(file.rfind('/') + 1);
    std::string line;
    for (int number = 1; std::getline(source, line); ++number) {
      if (line.find(code) != std::string::npos) return name + ":" + std::to_string(number);
    }
    ADD_FAILURE() << file << " has no '" << code << "'";
    return file;
  }
};

void PrintTo(const Culprit& culprit, std::ostream* out) { *out << culprit.pattern; }

class LeakTest : public ::testing::TestWithParam<Culprit> {
 protected:
  const Pattern& pattern_ = find_pattern(GetParam().pattern);
};

TEST_P(LeakTest, FinalizeStopsTheFirstIteration) {
  Loop loop(pattern_, Form::kLeaking, OnGrowth::kForbid);
  const std::size_t nodes = loop.graph().node_count();
  EXPECT_THAT([&] { loop.step(); }, ::testing::ThrowsMessage<GraphFinalizedError>(
                                        HasSubstr(GetParam().location() + " tried to")));
  EXPECT_EQ(loop.graph().node_count(), nodes);
}

TEST_P(LeakTest, TheWarningNamesTheLine) {
  std::vector<std::string> warnings;
  Loop loop(pattern_, Form::kLeaking, OnGrowth::kWarn);
  loop.graph().set_warning_handler([&](const std::string& text) { warnings.push_back(text); });
  loop.run_until(60);
  EXPECT_THAT(warnings, Contains(::testing::ContainsRegex(GetParam().location() + "[^0-9]")));

  warnings.clear();
  loop.run_until(120);
  EXPECT_THAT(warnings, ::testing::IsEmpty()) << "A line is reported only once.";
}

TEST_P(LeakTest, TheCuresGiveTheSameResult) {
  const Tensor expected = Loop(pattern_, Form::kLeaking).step().converted(DType::kFloat32);
  ASSERT_NE(expected, Tensor(DType::kFloat32, expected.shape()));
  for (const Form form : {Form::kFinalized, Form::kScratch}) {
    const Tensor result = Loop(pattern_, form).step().converted(DType::kFloat32);
    EXPECT_THAT(result.values<float>(), Pointwise(FloatNear(1e-3F), expected.values<float>()))
        << name_of(form);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Patterns, LeakTest,
    ::testing::Values(Culprit{"add", "blowup/patterns.cc", "a + b;"},
                      Culprit{"postprocess", "blowup/patterns.cc", "ops::resize_bilinear("},
                      Culprit{"gram", "blowup/patterns.cc", "ops::constant(target, session.run("},
                      Culprit{"assign", "blowup/patterns.cc", "ops::assign("},
                      Culprit{"reimport", "blowup/patterns.cc", "import_graph_def(target"},
                      Culprit{"gradient", "blowup/patterns.cc", "gradients(cost"},
                      Culprit{"unrolled_cost", "models.cc", "ops::gather("}),
    ::testing::PrintToStringParamName());

TEST(PatternsTest, TheCuresKeepTheGraphAndTheSessionBounded) {
  constexpr std::size_t kPlanBytes = 256 << 10;  // Small, so that the cache is soon full.
  for (const Pattern& pattern : patterns()) {
    for (const Form form : pattern.forms) {
      if (form == Form::kLeaking) continue;
      SCOPED_TRACE(std::string(pattern.name) + " " + std::string(name_of(form)));
      Loop loop(pattern, form, OnGrowth::kWarn, kPlanBytes);
      loop.graph().set_warning_handler([](const std::string& text) { ADD_FAILURE() << text; });
      const std::size_t graph_bytes = loop.graph().bytes();
      loop.run_until(100);
      loop.session().trim();
      const std::size_t session_bytes = loop.session().memory().total();
      loop.run_until(300);
      loop.session().trim();
      EXPECT_EQ(loop.graph().bytes(), graph_bytes);
      EXPECT_LE(loop.session().memory().plan_count, SessionOptions().max_plans);
      // Plans differ in size, and the latest stays with its constants, whatever their size.
      const std::size_t latest = pattern.name == "folded_masks" ? 500 * 500 * sizeof(float) : 0;
      EXPECT_LE(loop.session().memory().total(), (session_bytes * 5 / 4) + latest);
    }
  }
}

TEST(ModelsTest, BothFormsOfTheRecurrentNetHaveTheSameGradient) {
  const Graph graph;
  const Feed x = input(graph, {5, 2, RecurrentNet::kUnits});
  const RecurrentNet net(graph);
  const Output unrolled = gradients(net.unrolled(x.tensor), graph.trainable_variables())[0];
  const Output looped = gradients(net.looped(x.tensor), graph.trainable_variables())[0];
  Session session(graph);
  session.initialize();
  const std::vector<Tensor> both = session.run({unrolled, looped}, {x});
  ASSERT_NE(both[0], Tensor(DType::kFloat32, both[0].shape()));
  EXPECT_THAT(both[1].values<float>(), Pointwise(FloatNear(1e-4F), both[0].values<float>()));
}

}  // namespace
}  // namespace kiln::bench
