// What Print and PrintV2 write, which the table of cases cannot see.
#include <gtest/gtest.h>

#include "kiln/ops/state.h"
#include "kiln/ops/strings.h"
#include "kiln/session.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

TEST(Print, ShowsTheFirstElementsInItsFirstRuns) {
  const Graph graph;
  const Output matrix = ops::constant(graph, Tensor::of<float>({2, 2}, {0, 1.5F, 2, 3}));
  const Output words = ops::constant(graph, Tensor::of<std::string>({2}, {"a\n", "b"}));
  const Output printed =
      add_tensor("Print", {words, matrix, words, 7}, {{"message", "x: "}, {"first_n", 2}});
  Session session(graph);
  testing::internal::CaptureStderr();
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(session.run(printed).values<std::string_view>()[1], "b");
  }
  const std::string line = "x: [[0 1.5][2...]...][a\\n b][7]\n";
  EXPECT_EQ(testing::internal::GetCapturedStderr(), line + line);
}

TEST(Print, WritesInEveryRunToTheChosenStream) {
  const Graph graph;
  const Output text = ops::constant(graph, Tensor::scalar("fired"));
  const Operation print = ops::print(text, {.output_stream = "stdout", .end = "!"});
  Session session(graph);
  testing::internal::CaptureStdout();
  session.run(print);
  session.run(print);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "fired!fired!");
}

}  // namespace
}  // namespace kiln
