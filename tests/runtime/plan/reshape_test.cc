// Plans for new shapes: made cheaply, kept by the session, and the same as those made in full.
#include <gmock/gmock.h>

#include <barrier>
#include <cmath>
#include <random>
#include <thread>

#include "kiln/kiln.h"
#include "tests/support/allocations.h"
#include "tests/support/hook_op.h"

namespace kiln::test {
namespace {

// A seeded chain of ops on images of any batch, height and width.
class AnySizeGraph {
 public:
  static constexpr std::int64_t kChannels = 16;

  explicit AnySizeGraph(unsigned seed) : random_(seed) {
    pool_ = {x};
    for (int i = 0; i < 8; ++i) pool_.push_back(add_op(pool_.back(), pool_[pick(pool_.size())]));
    fetches = {pool_.back(), ops::reduce_sum(pool_[pick(pool_.size())], {1, 3})};
    if (seed % 4 == 0) fetches.push_back(gradients(pool_.back() * x, {x})[0]);
  }

  // Small sizes, so that some are 1, and some equal one another or a constant.
  Feeds next_feeds() {
    const auto size = [&](std::size_t most) { return 1 + static_cast<std::int64_t>(pick(most)); };
    return {{x, noise({size(3), size(17), size(17), kChannels})}};
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, kAny, kAny, kChannels});
  std::vector<Output> fetches;

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }

  Tensor noise(const Shape& shape) {
    Tensor tensor(DType::kFloat32, shape);
    for (float& value : tensor.mutable_values<float>()) value = (pick(201) / 500.0F) - 0.2F;
    return tensor;
  }

  Output add_op(const Output& a, const Output& b) {
    const Output sizes = ops::shape(a);
    const auto like_a = [&](const Output& flat) {
      return ops::reshape(flat, ops::stack({ops::gather(sizes, 0), ops::gather(sizes, 1),
                                            ops::gather(sizes, 2), static_cast<int>(kChannels)}));
    };
    const Output rows = ops::reshape(a, {-1, kChannels});
    const ops::Padding same = ops::Padding::kSame;
    switch (pick(14)) {
      case 0:
        return ops::tanh(a * noise({kChannels}) + b);
      case 1:
        return like_a(ops::relu(ops::matmul(rows, noise({kChannels, kChannels})) + noise({16})));
      case 2:
        return ops::matmul(ops::softmax(ops::matmul(a, b, {.transpose_b = true})), b);
      case 3:
        return a - ops::reduce_mean(b, static_cast<int>(pick(4)), {.keepdims = true});
      case 4:
        return ops::transpose(ops::sigmoid(ops::transpose(a, {0, 2, 1, 3})), {0, 2, 1, 3});
      case 5: {
        const std::int64_t side = pick(2) == 0 ? 1 : 3;
        return ops::relu(ops::conv2d(a, noise({side, side, 16, 16}), {.padding = same}) + b);
      }
      case 6:
        return ops::depthwise_conv2d(a, noise({3, 3, kChannels, 1}), {.padding = same});
      case 7:
        return ops::avg_pool(a, 3, 1, same);
      case 8: {
        const Output positions = ops::cast(ops::range(0, ops::gather(sizes, 2)), DType::kFloat32);
        return a + ops::reshape(ops::sin(positions), {-1, 1});
      }
      case 9:
        return a / ops::cast(ops::gather(sizes, static_cast<int>(pick(3))), DType::kFloat32);
      case 10:
        return ops::slice(ops::concat({b, a}, 1), {0, 1, 0, 0}, sizes);
      case 11:
        return ops::cond(ops::gather(sizes, 1) > 8, [&] { return a * b; }, [&] { return a + b; });
      case 12:
        return a * ops::ones_like(b) + ops::zeros_like(b);
      default:
        return ops::add_n({a, b, a}) * 0.25;
    }
  }

  std::mt19937 random_;
  std::vector<Output> pool_;
};

TEST(Reshape, GivesTheBitsOfAPlanMadeInFull) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    AnySizeGraph example(seed);
    Session seasoned(example.graph, {.threads = 1});
    for (int run = 0; run < 12; ++run) {
      const Feeds feeds = example.next_feeds();
      ASSERT_EQ(seasoned.run(example.fetches, feeds),
                Session(example.graph, {.threads = 1}).run(example.fetches, feeds))
          << "seed " << seed << ", shape " << feeds[0].value.shape();
    }
  }
}

class NewShapes : public testing::Test {
 protected:
  NewShapes() {
    register_hook_op(graph, "Hook", hooks);
    hooks.in_shape_rule = [this] { ++plannings; };
  }
  static Tensor rows(std::int64_t count) { return Tensor::full({count, 32}, 0.5F); }

  Hooks hooks;
  std::atomic<int> plannings = 0;
  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 32});
};

TEST_F(NewShapes, TakeAFractionOfTheWorkOfPlanning) {
  Output y = x;
  for (int layer = 0; layer < 20; ++layer) {
    y = ops::softmax(ops::relu(ops::matmul(y, Tensor::full({32, 32}, 0.1F * layer)) + 1) * y);
  }
  Session session(graph, {.threads = 1});
  const auto allocations_for = [&](std::int64_t count) {
    const AllocationCounter allocations;
    session.run(y, {{x, rows(count)}});
    return allocations.count();
  };
  const std::int64_t in_full = allocations_for(50);
  allocations_for(51);
  EXPECT_LT(allocations_for(52), in_full / 3);
}

TEST_F(NewShapes, ThatDoNotFitFailAsTheyWouldAtFirst) {
  const Output y = ops::reshape(x, {-1, 64}) * 2;
  const auto error_in = [&](Session& session) -> std::string {
    try {
      session.run(y, {{x, rows(13)}});
    } catch (const InvalidArgumentError& error) {
      return error.what();
    }
    return "no error";
  };
  Session seasoned(graph);
  Session fresh(graph);
  for (const std::int64_t count : {10, 12, 14}) seasoned.run(y, {{x, rows(count)}});
  EXPECT_EQ(error_in(seasoned), error_in(fresh));
  EXPECT_THAT(error_in(seasoned), testing::HasSubstr("Reshape"));
}

TEST_F(NewShapes, AreCachedByTheirBytes) {
  const Output y = ops::tanh(x);
  Session roomy(graph);
  Session tight(graph, {.max_plan_bytes = 64 << 10});
  for (std::int64_t count = 1; count <= 200; ++count) {
    roomy.run(y, {{x, rows(count)}});
    tight.run(y, {{x, rows(count)}});
  }
  EXPECT_EQ(roomy.memory().plan_count, 200);
  EXPECT_LE(tight.memory().plans, 64 << 10);
  EXPECT_GT(tight.memory().plan_count, 1);
}

TEST_F(NewShapes, OfBranchesAndDataAreKeptForEveryStepAndThread) {
  const Output kept = ops::placeholder(graph, DType::kInt32, {});
  const Output some = ops::boolean_mask(x, ops::range(0, ops::gather(ops::shape(x), 0)) < kept);
  const Output y = ops::cond(kept > 0, [&] { return hook(x); }, [&] { return x; });
  const StepSpec spec = {{x, kept}, {y, hook(some)}};
  Session session(graph);
  const auto run_all = [&] {
    Step step = session.prepare(spec);
    for (int count = 1; count <= 40; ++count) {
      const std::vector<Tensor>& results = step({rows(40 + (count % 3)), Tensor::scalar(count)});
      EXPECT_EQ(results[1], rows(count));
    }
  };
  run_all();
  ASSERT_GT(plannings.exchange(0), 40);
  std::jthread(run_all).join();
  EXPECT_EQ(plannings, 0);
}

// Each thread's loop multiplies by a capture of its own, and they meet in every iteration.
TEST_F(NewShapes, LoopsSideBySideKeepTheirOwnPackedCaptures) {
  constexpr int kTurns = 20;
  const Output weight = ops::placeholder(graph, DType::kFloat32, {32, 32});
  const Output last =
      ops::while_loop([&](const ops::LoopValues& v) { return v[0] < kTurns; },
                      [&](const ops::LoopValues& v) {
                        return ops::LoopValues{v[0] + 1, hook(ops::matmul(v[1], weight))};
                      },
                      {0, x}, {.shape_invariants = {{}, {kAny, kAny}}})[1];
  Session session(graph, {.threads = 1});
  std::barrier meeting(2);
  hooks.in_kernel = [&] { meeting.arrive_and_wait(); };
  const auto run_with = [&](float factor) {
    const Tensor result =
        session.run(last, {{x, rows(16)}, {weight, Tensor::full({32, 32}, factor / 32)}});
    EXPECT_EQ(result, Tensor::full({16, 32}, 0.5F * std::pow(factor, static_cast<float>(kTurns))));
  };
  const std::jthread other(run_with, 2.0F);
  run_with(0.5F);
}

}  // namespace
}  // namespace kiln::test
