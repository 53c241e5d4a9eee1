// The printer, and the verifier against programs that are broken on purpose.
#include "runtime/plan/verifier.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "runtime/plan/arena_layout.h"
#include "runtime/plan/printer.h"
#include "tests/runtime/plan/planned.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class VerifierTest : public testing::Test {
 protected:
  void expect_refused(const char* fault) {
    EXPECT_THAT([&] { Verifier().verify(program); },
                ThrowsMessage<InternalError>(HasSubstr(fault)));
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {2, 3}, {.name = "x"});
  Planned planned{
      x, {2, 3}, {ops::leaky_relu(x * 0.5, {.alpha = 0.25})}, {}, Optimizations::none()};
  Program& program = planned.run().program;
  Instr& product = *program.order()[0];
  Instr& activation = *program.order()[1];
};

TEST_F(VerifierTest, PrintsEachValueOnce) {
  EXPECT_EQ(print_program(program),
            "%1 = input x : float32 [2, 3]\n"
            "%2 = constant 0.5 : float32 []\n"
            "%3 = Mul(%1, %2) : float32 [2, 3]\n"
            "%4 = LeakyRelu(%3) {alpha=0.25} : float32 [2, 3]\n"
            "return %4\n");
}

TEST_F(VerifierTest, AcceptsWhatThePassesMade) { EXPECT_NO_THROW(Verifier().verify(program)); }

TEST_F(VerifierTest, RefusesAUseBeforeItsDefinition) {
  std::swap(program.order()[0], program.order()[1]);
  expect_refused("`%4 = LeakyRelu(%3) {alpha=0.25} : float32 [2, 3]` needs %3, which is not");
}

TEST_F(VerifierTest, RefusesADeadOrRepeatedInstruction) {
  program.order().insert(program.order().begin(), &product);
  expect_refused("is in the order twice");
  product.dead = true;
  expect_refused("is dead");
}

TEST_F(VerifierTest, RefusesAnInputThatWasChangedByHand) {
  activation.inputs[0] = product.inputs[0];
  expect_refused("counts 1 uses but has 2");
}

TEST_F(VerifierTest, RefusesAReplacedInput) {
  product.outputs[0]->replacement = product.inputs[0];
  expect_refused("which was replaced");
}

TEST_F(VerifierTest, RefusesAWrongTypeEvenAfterItPassedOnce) {
  Verifier verifier;
  verifier.verify(program);
  program.set_info(*activation.outputs[0], {.dtype = DType::kFloat32, .shape = {3, 2}});
  EXPECT_THAT([&] { verifier.verify(program); },
              ThrowsMessage<InternalError>(HasSubstr("should give float32 [2, 3] as output 0")));
}

TEST_F(VerifierTest, RefusesInputsThatTheOpDoesNotTake) {
  program.set_info(*product.inputs[1],
                   {.dtype = DType::kInt32, .shape = product.inputs[1]->shape()});
  expect_refused("is refused by its op");
}

TEST_F(VerifierTest, RunsAfterEveryPassAndNamesIt) {
  if (!plans_are_verified()) GTEST_SKIP() << "Set KILN_VERIFY_PLANS, as CTest does.";
  Planned broken(x, {2, 3}, {ops::exp(x)}, {}, {});
  broken.compilation().after_each_pass = [&](std::string_view pass) {
    if (pass == "schedule") ++broken.compilation().program.order()[0]->outputs[0]->uses;
  };
  EXPECT_THAT([&] { broken.run(); },
              ThrowsMessage<InternalError>(HasSubstr("the pass join_sums: ")));
}

// Applies `rewrite` to the Exp of exp(x) once the program is built.
void rewrite_exp(RewriteFn rewrite) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {4});
  Planned planned(x, {4}, {ops::exp(x)}, {}, Optimizations::none());
  planned.run().builder.rewrite_all(
      Program::Phase::kSimplify, Builder::Direction::kInputsFirst,
      [&](const Instr& instr) { return instr.is("Exp") ? rewrite : nullptr; });
}

TEST(FaultyRewrite, IsBlamedForAnOpThatCannotBeAdded) {
  const RewriteFn add_half_a_product = [](Rewriter& rewriter, Instr& instr) {
    rewriter.add("Mul", instr.inputs);
  };
  EXPECT_THAT([&] { rewrite_exp(add_half_a_product); },
              ThrowsMessage<InvalidArgumentError>(HasSubstr("a rewrite cannot add Mul")));
}

TEST(FaultyRewrite, IsShownAnInstructionOfItsCycle) {
  const RewriteFn depend_on_itself = [](Rewriter& rewriter, Instr& instr) {
    rewriter.replace(instr.outputs[0], rewriter.add("Neg", instr.outputs));
  };
  EXPECT_THAT([&] { rewrite_exp(depend_on_itself); },
              ThrowsMessage<InternalError>(testing::ContainsRegex("cycle through `%. = Neg")));
}

TEST(VerifyLayout, RefusesOnlyBlocksThatOverlapWhileLive) {
  std::vector<Block> blocks = {{128, 0, 1, 0}, {64, 1, 2, 128}, {64, 2, 3, 64}};
  EXPECT_NO_THROW(verify_layout(blocks, 192));
  EXPECT_THROW(verify_layout(blocks, 128), InternalError);
  blocks[0].last = 2;
  EXPECT_THROW(verify_layout(blocks, 192), InternalError);
}

}  // namespace
}  // namespace kiln::test
