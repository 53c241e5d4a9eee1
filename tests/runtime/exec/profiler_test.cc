#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "kiln/kiln.h"

namespace kiln {
namespace {

// A loop that takes the softmax of a value in each iteration but the first.
Profile profile_of_loop(int iterations) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {4});
  const auto last = ops::while_loop(
      [&](const ops::LoopValues& values) { return values[0] < iterations; },
      [](const ops::LoopValues& values) {
        const Output next = ops::cond(
            values[0] > 0, [&] { return ops::softmax(values[1]); }, [&] { return values[1]; });
        return ops::LoopValues{values[0] + 1, next};
      },
      {0, x});
  Session session(graph);
  return session.prepare({.feeds = {x}, .fetches = {last[1]}}).profile({Tensor::full({4}, 1.0F)});
}

std::map<std::string, std::int64_t> calls_by_op(const Profile& profile) {
  std::map<std::string, std::int64_t> calls;
  for (const KernelTime& kernel : profile.kernels) calls[kernel.op] += kernel.calls;
  return calls;
}

TEST(Profiler, LooksInsideLoopsAndBranches) {
  const Profile profile = profile_of_loop(3);
  const std::map<std::string, std::int64_t> expected = {
      {"While", 1}, {"Less", 4}, {"Greater", 3}, {"If", 3}, {"Softmax", 2}, {"AddV2", 3}};
  EXPECT_EQ(calls_by_op(profile), expected);
  for (const KernelTime& kernel : profile.kernels) {
    EXPECT_EQ(kernel.depth, kernel.op == "While" ? 0 : kernel.op == "Softmax" ? 2 : 1) << kernel.op;
  }
  std::ostringstream text;
  text << profile;
  EXPECT_THAT(text.str(), testing::HasSubstr("Softmax"));
}

TEST(Profiler, CountsNoTimeTwice) {
  const Profile profile = profile_of_loop(3);
  const KernelTime& loop = profile.kernels.front();
  ASSERT_EQ(loop.op, "While");
  double inside = 0;
  for (const KernelTime& kernel : profile.kernels)
    inside += kernel.depth > 0 ? kernel.duration_us : 0;
  EXPECT_NEAR(inside, loop.inner_us, 1e-3);
}

TEST(Profiler, KeepsALongLoopToABoundedSize) {
  constexpr int kIterations = Profile::kMostInnerEntries / 2;
  const Profile profile = profile_of_loop(kIterations);
  // The loop, and one shared entry for each of the five kernels inside it.
  EXPECT_EQ(profile.kernels.size(), Profile::kMostInnerEntries + 6);
  EXPECT_EQ(calls_by_op(profile)["Softmax"], kIterations - 1);
}

}  // namespace
}  // namespace kiln
