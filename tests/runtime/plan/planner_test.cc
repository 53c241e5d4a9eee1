#include <cmath>
#include <random>

#include "kiln/gradients.h"
#include "kiln/kiln.h"
#include "runtime/plan/arena_layout.h"
#include "runtime/plan/verifier.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

class PlannerTest : public testing::Test {
 protected:
  std::vector<KernelTime> kernels_of(const Output& fetch, Optimizations optimizations = {}) {
    Session session(graph, {.on_growth = OnGrowth::kAllow, .optimizations = optimizations});
    session.initialize();
    Step step = session.prepare({.feeds = {x}, .fetches = {fetch}});
    step({input});
    return step.profile({input}).kernels;
  }
  std::size_t peak_of(const std::vector<Output>& fetches, Optimizations optimizations = {}) {
    Session session(graph,
                    {.on_growth = OnGrowth::kAllow, .threads = 1, .optimizations = optimizations});
    return session.prepare({.feeds = {x}, .fetches = fetches, .feed_shapes = {input.shape()}})
        .peak_memory()
        .bytes;
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 64});
  Tensor input = Tensor::full({1024, 64}, 1.0F);
};

TEST_F(PlannerTest, ShapeArithmeticAndReshapesCostNothing) {
  const Output flat = ops::reshape(x, {ops::shape(x)[0] * 2, -1});
  EXPECT_EQ(kernels_of(flat).size(), 0);
  EXPECT_GT(kernels_of(flat, Optimizations::none()).size(), 0);
}

TEST_F(PlannerTest, MergesDuplicatesButNotRandomOps) {
  const Output twice = ops::concat({ops::cumsum(x), ops::cumsum(x)}, 1);
  EXPECT_EQ(kernels_of(twice).size(), 2);
  EXPECT_EQ(kernels_of(twice, {.merge_duplicates = false}).size(), 3);
  const Output difference = ops::random_uniform(graph, {8}) - ops::random_uniform(graph, {8});
  EXPECT_GT(Session(graph).run(ops::reduce_max(ops::abs(difference))).item<float>(), 0);
}

TEST_F(PlannerTest, PacksOnceAndFusesBiasAndActivation) {
  const Variable w = ops::variable(ops::truncated_normal(graph, {64, 64}));
  const Variable bias = ops::variable(ops::zeros(graph, {64}));
  const Output layer = ops::relu(ops::bias_add(ops::matmul(x, w), bias));
  EXPECT_EQ(kernels_of(layer).size(), 1);
  EXPECT_EQ(kernels_of(layer, Optimizations::none()).size(), 3);
}

TEST_F(PlannerTest, KeepsWhatNaNWouldChange) {
  const Feeds nan = {{x, Tensor::full({1, 64}, std::nanf(""))}};
  for (const Output& result : {x * 0, x - x}) {
    EXPECT_TRUE(std::isnan(Session(graph).run(result, nan).values<float>()[0]));
  }
}

TEST_F(PlannerTest, LongChainNeedsTwoBuffers) {
  Output y = x;
  for (int i = 0; i < 50; ++i) y = ops::reverse(y, {i % 2}) + 1;
  EXPECT_LE(peak_of({ops::reduce_max(y)}), 2 * input.byte_size() + 4096);
  EXPECT_GE(peak_of({y}, Optimizations::none()), 99 * input.byte_size());
}

TEST_F(PlannerTest, WideSumAccumulatesAsItsTermsAppear) {
  std::vector<Output> terms;
  terms.reserve(40);
  for (int i = 0; i < 40; ++i) terms.push_back(ops::cumsum(x + i, 1));
  const Output sum = ops::add_n(terms);
  EXPECT_LE(peak_of({sum}), 4 * input.byte_size());
  EXPECT_GE(peak_of({sum}, {.schedule = false}), 30 * input.byte_size());
  EXPECT_EQ(Session(graph).run(sum, {{x, input}}).values<float>()[0], 820);
}

TEST_F(PlannerTest, UnrolledCostDoesNotGrowWithItsBranches) {
  std::vector<Variable> weights;
  weights.reserve(4);
  for (int i = 0; i < 4; ++i)
    weights.push_back(ops::variable(ops::truncated_normal(graph, {64, 64})));
  const auto fetches_for = [&](int branches) {
    Output cost = ops::constant(graph, 0.0F);
    for (int branch = 0; branch < branches; ++branch) {
      Output h = ops::matmul(x, weights[0]) + branch;  // The branches share this product.
      for (const Variable& w : weights) h = ops::tanh(ops::matmul(h, w));
      cost = cost + ops::reduce_sum(ops::square(h), 1);
    }
    const Output loss = ops::reduce_mean(cost);
    std::vector<Output> fetches = gradients(loss, weights);
    fetches.insert(fetches.begin(), loss);
    return fetches;
  };
  const std::vector<Output> many = fetches_for(32);
  const std::size_t two = peak_of(fetches_for(2));
  for (const int branches : {3, 8, 16, 32})
    EXPECT_LE(peak_of(fetches_for(branches)), two * 3 / 2) << branches;
  EXPECT_GE(peak_of(many, {.schedule = false}), 5 * peak_of(many));
}

TEST_F(PlannerTest, NoWalkIsRecursive) {
  const Output one = ops::placeholder(graph, DType::kInt32, {});
  Output y = one;
  for (int i = 0; i < 100'000; ++i) y = y + one;
  EXPECT_EQ(Session(graph).run(y, {{one, Tensor::scalar(1)}}).item<int>(), 100'001);
}

TEST(Place, LiveBlocksNeverOverlap) {
  std::mt19937 random(1);
  for (const int count : {50, 3000}) {
    std::vector<Block> blocks(count);
    std::size_t total = 0;
    for (Block& block : blocks) {
      const auto first = static_cast<std::uint32_t>(random() % 500);
      block = {64 * (1 + random() % 100), first,
               static_cast<std::uint32_t>(first + (random() % 20))};
      total += block.bytes;
    }
    const std::size_t size = lay_out_arena(blocks);
    EXPECT_LT(size, total / 3);
    int faults = 0;
    for (const Block& a : blocks) {
      faults += a.offset + a.bytes > size ? 1 : 0;
      for (const Block* b = blocks.data(); b != &a; ++b) {
        const bool together = a.first <= b->last && b->first <= a.last;
        faults +=
            together && a.offset < b->offset + b->bytes && b->offset < a.offset + a.bytes ? 1 : 0;
      }
    }
    EXPECT_EQ(faults, 0);
  }
}

TEST_F(PlannerTest, KeepsApartAUsersOpsThatDifferInAnUnderscoreAttribute) {
  int runs = 0;
  register_op(graph, {.name = "FillLike",
                      .inputs = {{}},
                      .shape_rule = [](const ShapeContext& context) { return context.inputs; },
                      .kernel =
                          [&](KernelContext& context) {
                            ++runs;
                            std::ranges::fill(context.output<float>(0),
                                              context.attributes().get_float("_value"));
                          }});
  // What is made from a large constant is also shared through the session's cache.
  for (const Output& like : {x, ops::constant(graph, Tensor(DType::kFloat32, {100'000}))}) {
    const auto filled = [&](double value) {
      return ops::custom(graph, "FillLike", {like}, {.attributes = {{"_value", value}}}).output(0);
    };
    runs = 0;
    const auto results = Session(graph).run({filled(1), filled(2), filled(1)}, {{x, input}});
    EXPECT_EQ(results[0].values<float>()[0], 1);
    EXPECT_EQ(results[1].values<float>()[0], 2);
    EXPECT_EQ(runs, 2);
  }
}

TEST_F(PlannerTest, TakesLittleMemoryForEachTermOfAWideSum) {
  constexpr int kTerms = 2000;
  const Output small = ops::placeholder(graph, DType::kFloat32, {4});
  std::vector<Output> terms;
  for (int i = 0; i < kTerms; ++i) terms.push_back(ops::tanh(small * (i + 2)));
  const Output sum = ops::add_n(terms);
  const Output slope = gradients(sum, {small})[0];
  Session session(graph, {.threads = 1});
  const test::AllocationCounter allocations;
  const auto results = session.run({sum, slope}, {{small, Tensor(DType::kFloat32, {4})}});
  // These count what is freed again too, and the verifier allocates as well.
  EXPECT_LT(allocations.count() / kTerms, plans_are_verified() ? 75 : 45);
  EXPECT_LT(allocations.bytes() / kTerms, plans_are_verified() ? 14000 : 11000);
  EXPECT_LT(session.memory().plans / kTerms, 600);
  EXPECT_EQ(results[1].values<float>()[0], kTerms * (kTerms + 3) / 2);
}

// Every op of this chain has a formula in each tensor before it, so the search for patterns could
// follow it to its end.
TEST_F(PlannerTest, LooksOnlyAShortWayAheadForPatterns) {
  constexpr int kLinks = 300;
  const Output first = ops::placeholder(graph, DType::kFloat32, {4});
  Output last = first;
  for (int i = 0; i < kLinks; ++i) last = ops::relu(last) + 1;
  const Output slope = gradients(last, {first})[0];
  Session session(graph, {.threads = 1});
  const test::AllocationCounter allocations;
  session.run(slope, {{first, Tensor(DType::kFloat32, {4})}});
  EXPECT_LT(allocations.count() / kLinks, 5000);
}

// Each pair has one op and the same shapes. The products share a kernel, and the sums must not.
TEST_F(PlannerTest, OpsThatDifferOnlyInAConstantGiveTheirOwnResults) {
  const Output square = ops::placeholder(graph, DType::kFloat32, {2, 2});
  const auto results = Session(graph).run(
      {ops::reduce_sum(square, {0}), ops::reduce_sum(square, {1}), square * 2, square * 3},
      {{square, Tensor::of<float>({2, 2}, {1, 2, 3, 4})}});
  EXPECT_EQ(results[0], Tensor::of<float>({2}, {4, 6}));
  EXPECT_EQ(results[1], Tensor::of<float>({2}, {3, 7}));
  EXPECT_EQ(results[2], Tensor::of<float>({2, 2}, {2, 4, 6, 8}));
  EXPECT_EQ(results[3], Tensor::of<float>({2, 2}, {3, 6, 9, 12}));
}

}  // namespace
}  // namespace kiln
