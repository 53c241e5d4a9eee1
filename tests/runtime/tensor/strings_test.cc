// Tensors of strings: who owns their characters, and how a session counts them.
#include <gtest/gtest.h>

#include <sstream>
#include <string>

#include "kiln/kiln.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

TEST(Strings, AreCopiedInAndOutliveTheirTensor) {
  std::string text(100, 'x');
  const Values<std::string_view> values =
      Tensor::of<std::string_view>({2}, {text, ""}).values<std::string_view>();
  text.assign(100, 'y');
  EXPECT_EQ(values[0], std::string(100, 'x'));
  EXPECT_EQ(Tensor::scalar("clay").item<std::string>(), "clay");
  EXPECT_EQ(Tensor(DType::kString, {2}), Tensor::full<std::string_view>({2}, ""));
  EXPECT_NE(Tensor::scalar("a"), Tensor::scalar("b"));
}

TEST(Strings, AreNoBytesAndNoNumbers) {
  const std::byte bytes[16] = {};
  EXPECT_ERROR(InvalidArgumentError, Tensor::from_bytes(DType::kString, {}, bytes), "strings");
  EXPECT_ERROR(InvalidArgumentError, Tensor::scalar("1").converted(DType::kInt32), "string");
  EXPECT_ERROR(InvalidArgumentError, Tensor::of<std::string>({2}, {"a"}), "needs 2 values");
}

TEST(Strings, PrintWithEscapes) {
  std::ostringstream out;
  out << Tensor::of<std::string>({2}, {"a\n\"", "\u00ef"});
  EXPECT_EQ(out.str(), "string [2] [\"a\\n\\\"\", \"\u00ef\"]");
}

TEST(Strings, AResultOutlivesItsFeedAndItsSession) {
  Tensor result;
  {
    const Graph graph;
    const Output x = ops::placeholder(graph, DType::kString, {2});
    const Output y = ops::reverse(x, {0});
    result = Session(graph).run(y, {{x, Tensor::of<std::string>({2}, {"first", "second"})}});
  }
  EXPECT_EQ(result, Tensor::of<std::string>({2}, {"second", "first"}));
}

TEST(Strings, EqualConstantsMergeAndOthersDoNot) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kString, {});
  const Output y = ops::stack({x + "ab", x + "cd", x + "ab"});
  EXPECT_EQ(Session(graph).run(y, {{x, Tensor::scalar("-")}}),
            Tensor::of<std::string>({3}, {"-ab", "-cd", "-ab"}));
}

TEST(Strings, TheirCharactersCountAsMemory) {
  constexpr std::size_t kMegabyte = 1 << 20;
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kString, {1});
  const Variable kept = ops::variable(x);
  const Output many = ops::tile(x, {100});
  Session session(graph, {.memory_limit = 10 * kMegabyte});
  const Feeds feeds = {{x, Tensor::full<std::string_view>({1}, std::string(kMegabyte, 'x'))}};
  session.initialize(feeds);
  EXPECT_GE(session.memory().variables, kMegabyte);
  EXPECT_ERROR(ResourceExhaustedError, session.run(many, feeds), "Tile", "memory limit");
  EXPECT_EQ(session.read(kept), feeds[0].value);
}

}  // namespace
}  // namespace kiln::test
