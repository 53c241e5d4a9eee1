// The child of a fork runs the parent's sessions and ends them, whatever other threads were doing.
#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>

#include "kiln/kiln.h"
#include "tests/support/expect_error.h"
#include "tests/support/hook_op.h"
#include "tests/support/host.h"

namespace kiln::test {
namespace {

class Forks : public testing::Test {
 protected:
  Forks() {
    register_hook_op(graph, "Hook", hooks);
    session.initialize();
    // Each gets a buffer of its own, since only that is updated in place.
    for (const Variable& variable : {a, b})
      session.write(variable, Tensor(DType::kFloat32, {100'000}));
  }

  // Forks while another thread, which does `work`, is held inside the hook.
  std::string fork_during(std::function<void()>& place, const std::function<void()>& work,
                          const std::function<bool()>& child) {
    std::latch inside(1);
    std::latch forked(1);
    std::atomic<bool> is_first = true;
    place = [&] {
      if (is_first.exchange(false)) inside.count_down(), forked.wait();
    };
    const std::jthread other(work);
    inside.wait();
    const std::string outcome = in_child(child);
    forked.count_down();
    return outcome;
  }
  bool multiplies(Session& on) const {
    return on.run(y, feeds) == Tensor::full({128, 128}, 128.0F);
  }
  bool closes() {
    session.close();
    return true;
  }

  Graph graph;
  Hooks hooks;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 128});
  const Variable weights = ops::variable(ops::ones(graph, {128, 128}));
  const Variable a = ops::variable(ops::zeros(graph, {100'000}));
  const Variable b = ops::variable(ops::zeros(graph, {100'000}));
  const Output y = ops::matmul(x, weights);
  const Output increment = ops::ones(graph, {100'000});
  const Feeds feeds = {{x, Tensor::full({128, 128}, 1.0F)}};
  Session session{graph, {.on_growth = OnGrowth::kAllow, .threads = 2}};
};

TEST_F(Forks, JustAfterARun) {
  for (int round = 0; round < 10; ++round) {
    for (int run = 0; run < 20; ++run) ASSERT_TRUE(multiplies(session));
    const auto child = [&] {
      Session fresh(graph, {.threads = 2});
      fresh.initialize();
      return multiplies(session) && multiplies(fresh) && closes();
    };
    ASSERT_EQ(in_child(child), "true");
  }
}

TEST_F(Forks, DuringAStepWhichTheChildThenCalls) {
  Step step = session.prepare({{x}, {hook(y)}});
  const auto call = [&] { return step({feeds[0].value})[0].values<float>()[0] == 128; };
  EXPECT_EQ(fork_during(hooks.in_kernel, call, [&] { return call() && closes(); }), "true");
}

TEST_F(Forks, DuringARunThatTakesMostOfTheMemoryLimit) {
  const Output sum = ops::reduce_sum(hook(ops::tile(x, {16, 1})));  // Two tensors of 1 MiB.
  Session limited(graph, {.threads = 1, .memory_limit = 3 << 20});
  const auto run = [&] { return limited.run(sum, feeds).item<float>() == 16 * 128 * 128; };
  EXPECT_EQ(fork_during(hooks.in_kernel, run, run), "true");
}

TEST_F(Forks, DuringThePackingOfWeights) {
  const Output product = ops::matmul(x, hook(weights));
  const auto run = [&] { return session.run(product, feeds).values<float>()[0] == 128; };
  EXPECT_EQ(fork_during(hooks.in_kernel, run, [&] { return run() && closes(); }), "true");
}

TEST_F(Forks, DuringAnUpdateThatDoesNotEndLoseOnlyItsVariables) {
  const Operation train = ops::assign_add(b, hook(ops::assign_add(a, increment))).op();
  const auto child = [&] {
    const bool refused = throws<FailedPreconditionError>([&] { session.read(a); }, {"forked"});
    session.initialize_only({a, b});
    session.run(train);
    return refused && session.read(b).values<float>()[0] == 1 && multiplies(session) && closes();
  };
  EXPECT_EQ(fork_during(hooks.in_kernel, [&] { session.run(train); }, child), "true");
  EXPECT_EQ(session.read(b).values<float>()[0], 1);
}

TEST_F(Forks, DuringAChangeThatDoesNotEndLoseThatGraph) {
  const auto child = [&] {
    return throws<FailedPreconditionError>([&] { multiplies(session); }, {"forked"}) && closes();
  };
  EXPECT_EQ(fork_during(hooks.in_shape_rule, [&] { hook(y); }, child), "true");
  EXPECT_TRUE(multiplies(session));
}

TEST_F(Forks, WhileThreadsPlanRunTrainAndBuild) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer's allocator may be locked in the child";
  const Targets train = {ops::assign_add(a, increment).op(), ops::assign_add(b, increment).op()};
  const auto in_scratch = [&] {
    const Scratch scratch(graph);
    session.run(ops::reduce_sum(scratch(y)) + ops::random_uniform(scratch, {}), feeds);
  };
  Step step = session.prepare({{x}, {y}});
  std::int64_t rows = 0;
  const std::function<void()> works[] = {
      [&] { session.run(train); }, in_scratch, [&] { step({feeds[0].value}); },
      [&] { session.run(y, {{x, Tensor(DType::kFloat32, {++rows % 100, 128})}}); }};
  // A fork must not meet the initialization of a static variable.
  for (const auto& work : works) work();
  std::vector<std::jthread> threads;
  for (const auto& work : works) {
    threads.emplace_back([&work](const std::stop_token& stop) {
      while (!stop.stop_requested()) work();
    });
  }
  const auto child = [&] {
    for (const auto& work : works) work();
    return session.read(a) == session.read(b) && multiplies(session) && closes();
  };
  for (int round = 0; round < 50; ++round) ASSERT_EQ(in_child(child), "true") << round;
}

}  // namespace
}  // namespace kiln::test
