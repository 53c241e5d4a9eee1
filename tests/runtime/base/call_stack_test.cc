#include "runtime/base/call_stack.h"

#include <alloca.h>
#include <execinfo.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include "runtime/base/symbols.h"

namespace kiln {
namespace {

// The C library's backtrace is the reference. The two differ in their innermost calls.
[[gnu::noinline]] void expect_the_true_stack() {
  const std::vector<std::uintptr_t> stack = capture_call_stack();
  std::array<void*, 2 * kDeepestCallStack> pointers{};
  const int count = backtrace(pointers.data(), pointers.size());
  std::vector<std::uintptr_t> expected;
  for (void** at = std::find(pointers.begin(), pointers.end(), __builtin_return_address(0));
       at < pointers.begin() + count && expected.size() + 1 < kDeepestCallStack; ++at) {
    expected.push_back(reinterpret_cast<std::uintptr_t>(*at));
  }
  ASSERT_FALSE(stack.empty());
  ASSERT_EQ(std::vector(stack.begin() + 1, stack.end()), expected);
}

void descend(std::mt19937& random, int depth);

// Neither writes its memory, so the return addresses of earlier calls stay in it.
[[gnu::noinline]] void through_alloca(std::mt19937& random, int depth) {
  void* volatile memory = alloca(16 * (1 + (random() % 12)));
  descend(random, depth);
  (void)memory;
}

[[gnu::noinline]] void through_aligned_frame(std::mt19937& random, int depth) {
  alignas(128) std::array<char, 64> block;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  void* volatile memory = block.data();
  descend(random, depth);
  (void)memory;
}

void descend(std::mt19937& random, int depth) {
  if (depth == 0) return expect_the_true_stack();
  const std::array ways = {descend, through_alloca, through_aligned_frame};
  ways[random() % ways.size()](random, depth - 1);
}

TEST(CallStackTest, IsExactThroughFramesOfVaryingSizeOnSeveralThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int seed = 0; seed < 3; ++seed) {
    threads.emplace_back([seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 3000 && !HasFailure(); ++i) descend(random, i % 4);
    });
  }
}

TEST(CallStackTest, KeepsTheInnermostOfADeepStack) {
  for (int i = 0; i < 3; ++i) {
    std::mt19937 random(1);
    descend(random, 2 * kDeepestCallStack);
  }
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
