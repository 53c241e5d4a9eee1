// Each way to leak gets its own cure, from finalize() and from the warning.
#include <gmock/gmock.h>

#include "kiln/kiln.h"
#include "kiln/train.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::Not;

class AdviceTest : public testing::Test {
 protected:
  // Runs `mistake` in a loop, and then once more after finalize().
  void expect_cure(const std::function<void()>& mistake, const std::string& cure) {
    std::vector<std::string> warnings;
    graph.set_warning_handler([&](const std::string& text) { warnings.push_back(text); });
    for (int i = 0; i < 10; ++i) {
      mistake();
      session.run(x);
    }
    EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr(cure)));
    graph.finalize();
    EXPECT_ERROR(GraphFinalizedError, mistake(), cure);
  }

  Graph graph;
  Output x = ops::ones(graph, {8, 8});
  Variable w = ops::variable(x);
  Output loss = ops::reduce_sum(x * w);
  Session session{graph};
  Tensor fetched = session.run(x);
};

constexpr const char* kHoist = "Build the expression once";
constexpr const char* kStayInTheGraph = "the tensor that the value was fetched from";

TEST_F(AdviceTest, Expression) {
  expect_cure([&] { ops::reshape(x * 2, {-1, 4}); }, kHoist);
}

TEST_F(AdviceTest, FetchedValueMadeAConstant) {
  expect_cure([&] { ops::square(ops::constant(graph, fetched)); }, kStayInTheGraph);
}

TEST_F(AdviceTest, FetchedValueGivenToAnOp) {
  expect_cure([&] { x + fetched; }, kStayInTheGraph);
}

TEST_F(AdviceTest, VectorOfData) {
  expect_cure([&] { ops::constant(graph, std::vector<float>(100)); }, "placeholder");
}

TEST_F(AdviceTest, AssignmentOfAValue) {
  expect_cure([&] { ops::assign(w, fetched); }, "Session::write(variable, value)");
}

TEST_F(AdviceTest, AssignmentOfATensorOfTheGraph) {
  expect_cure([&] { ops::assign(w, x); }, kHoist);
}

TEST_F(AdviceTest, Initializer) {
  expect_cure([&] { ops::global_variables_initializer(graph); }, "Session::initialize()");
}

TEST_F(AdviceTest, Variable) {
  expect_cure([&] { ops::variable(x); }, "Build the model once");
}

TEST_F(AdviceTest, Layer) {
  expect_cure([&] { layers::dense(x, 3); }, "Build the model once");
}

TEST_F(AdviceTest, Gradient) {
  expect_cure([&] { gradients(loss, {w}); }, "build the backward pass");
}

TEST_F(AdviceTest, Optimizer) {
  expect_cure([&] { train::Adam().minimize(loss); }, "build the backward pass");
}

TEST_F(AdviceTest, SettingIsNoExpression) {
  graph.finalize();
  EXPECT_ERROR(GraphFinalizedError, graph.set_random_seed(1), "Do that once");
}

TEST_F(AdviceTest, AnOpOnAFetchedTensorIsNotToldToMakeAConstant) {
  EXPECT_THAT(
      [&] { ops::matmul(fetched, fetched); },
      testing::ThrowsMessage<InvalidArgumentError>(testing::AllOf(
          HasSubstr("Output that the value was fetched from"), Not(HasSubstr("constant")))));
  EXPECT_ERROR(InvalidArgumentError, ops::add(1, 2), "ops::constant(graph, value)");
}

}  // namespace
}  // namespace kiln
