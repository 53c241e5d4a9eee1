#include "runtime/base/call_stack.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/base/symbols.h"

namespace kiln {
namespace {

// Notes where each call returns to, the innermost first, and gives the stack at the bottom.
[[gnu::noinline]] std::vector<std::uintptr_t> descend(std::size_t depth,
                                                      std::vector<std::uintptr_t>& returns) {
  std::vector<std::uintptr_t> stack =
      depth == 1 ? capture_call_stack() : descend(depth - 1, returns);
  // Work after the call keeps the compiler from making it a jump.
  returns.push_back(reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)));
  return stack;
}

TEST(CallStackTest, BeginsInTheCallerAndGoesOutwards) {
  std::vector<std::uintptr_t> returns;
  const std::vector<std::uintptr_t> stack = descend(3, returns);
  ASSERT_GT(stack.size(), 4);
  EXPECT_EQ(std::vector(stack.begin() + 1, stack.begin() + 4), returns);
}

TEST(CallStackTest, KeepsTheInnermostOfADeepStack) {
  std::vector<std::uintptr_t> returns;
  const std::vector<std::uintptr_t> stack = descend(2 * kDeepestCallStack, returns);
  ASSERT_EQ(stack.size(), kDeepestCallStack);
  EXPECT_TRUE(std::equal(stack.begin() + 1, stack.end(), returns.begin()));
}

TEST(SymbolsTest, ShortensFunctionNames) {
  EXPECT_EQ(short_function_name("main.cold"), "main");
  EXPECT_EQ(short_function_name("f"), "f");
  EXPECT_EQ(short_function_name("_ZNK2ns3NetIiE4stepEi"), "ns::Net::step");
  EXPECT_EQ(short_function_name("_ZN12_GLOBAL__N_14gramERKN4kiln6OutputE.isra.0"), "gram");
  EXPECT_EQ(short_function_name("_Z4nameB5cxx11v"), "name");
  EXPECT_EQ(short_function_name("_Z5twiceIiESt6vectorIT_SaIS1_EES1_"), "twice");
  EXPECT_EQ(short_function_name("_ZZ4mainENKUlvE_clEv"), "main::{lambda#1}::operator()");
  EXPECT_EQ(short_function_name("_ZN3NetlsEi"), "Net::operator<<");
}

}  // namespace
}  // namespace kiln
