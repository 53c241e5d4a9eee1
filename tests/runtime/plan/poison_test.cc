// Under AddressSanitizer, a kernel can touch only its own tensors.
#include "runtime/base/poison.h"

#include <gtest/gtest.h>

#include "kiln/kiln.h"

namespace kiln {
namespace {

// Copies its input, and reads one element at `offset` from its output's start.
CustomOp peek() {
  return {.name = "Peek",
          .inputs = {{}},
          .shape_rule = [](const ShapeContext& node) { return node.inputs; },
          .kernel =
              [](KernelContext& node) {
                const auto output = node.output<float>(0);
                std::ranges::copy(node.input<float>(0), output.begin());
                output[0] = output.data()[node.attributes().get_int("offset")];
              }};
}

float run_peek(std::int64_t offset, bool in_arena) {
  const Graph graph;
  register_op(graph, peek());
  const Output x = ops::placeholder(graph, DType::kFloat32, {130});
  const Output y = ops::custom(graph, "Peek", {x}, {.attributes = {{"offset", offset}}}).output(0);
  Session session(graph, {.threads = 1});
  return session.run(in_arena ? ops::cumsum(y) : y, {{x, Tensor::full({130}, 2.0F)}})
      .values<float>()[0];
}

TEST(PoisonDeathTest, CatchesAReadJustPastATensor) {
  if (!kPoisonsMemory) GTEST_SKIP() << "this build has no AddressSanitizer";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const bool in_arena : {true, false}) {
    EXPECT_EQ(run_peek(129, in_arena), 2);
    EXPECT_DEATH(run_peek(130, in_arena), "use-after-poison");
  }
}

}  // namespace
}  // namespace kiln
