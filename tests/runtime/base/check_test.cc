#include "runtime/base/check.h"

#include <gtest/gtest.h>

#include <vector>

namespace kiln {
namespace {

TEST(Messages, JoinEveryKindOfPiece) {
  const std::vector<std::int64_t> list = {1, -2};
  EXPECT_EQ(
      cat("a ", std::string("b "), -3, " ", 0.5, " ", DType::kInt32, " ", Shape{2, 3}, " ", list),
      "a b -3 0.5 int32 [2, 3] [1, -2]");
}

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("a/größe/層/🔥"), "a/größe/層/🔥");
  EXPECT_EQ(printable("\x1b\n\x7f"), R"(\x1b\x0a\x7f)");
  EXPECT_EQ(printable("\x9b\xc2\x9b"), R"(\x9b\xc2\x9b)");  // A terminal's command, in two forms.
  EXPECT_EQ(printable("\xc0\xaf\xed\xa0\x80\xe5\xb1"), R"(\xc0\xaf\xed\xa0\x80\xe5\xb1)");
}

}  // namespace
}  // namespace kiln
