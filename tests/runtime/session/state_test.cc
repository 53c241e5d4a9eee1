// The order of reads and writes, and variables under many threads.
#include <algorithm>
#include <atomic>
#include <thread>

#include "kiln/kiln.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

class StateTest : public testing::TestWithParam<bool> {
 protected:
  Session start() {
    Session session(graph, {.on_growth = OnGrowth::kAllow,
                            .optimizations = GetParam() ? Optimizations() : Optimizations::none()});
    session.initialize();
    return session;
  }
  static float value(const Tensor& tensor) { return tensor.values<float>()[0]; }

  Graph graph;
  Variable a = ops::variable(ops::fill(graph, {5000}, 1.0F), {.name = "a"});
  Variable b = ops::variable(ops::fill(graph, {5000}, 10.0F), {.name = "b"});
};

INSTANTIATE_TEST_SUITE_P(Optimized, StateTest, testing::Bool());

TEST_P(StateTest, ReaderComesBeforeWritesThatItIsNotOrderedAfter) {
  const Output add = ops::assign_add(a, b);
  const Output unordered = a * 2;
  const Output mixed = add + ops::identity(a);  // The sum is the reader, and it is after the write.
  const Output snapshot = add + ops::read_value(a);
  const ControlDependencies after(graph, {add});
  const auto results = start().run({a, unordered, add, mixed, snapshot, a * 2});
  std::vector<float> values(results.size());
  std::transform(results.begin(), results.end(), values.begin(), value);
  EXPECT_EQ(values, (std::vector<float>{1, 2, 11, 22, 12, 22}));
}

TEST_P(StateTest, UnorderedWritesApplyInTheOrderTheyWereBuilt) {
  const Output first = ops::assign_add(a, b);
  const Output second = ops::assign(a, b * 2);
  const Output third = ops::assign_sub(a, b);
  Session session = start();
  session.run(Targets{third, first, second});
  EXPECT_EQ(value(session.read(a)), 10);
  EXPECT_EQ(value(session.read(b)), 10);
}

TEST_P(StateTest, WritesThatReadEachOtherSeeTheOldValues) {
  Session session = start();
  session.run(ops::group({ops::assign(a, b), ops::assign(b, a)}));
  EXPECT_EQ(std::pair(value(session.read(a)), value(session.read(b))), std::pair(10.0F, 1.0F));
  session.run(ops::group({ops::assign_add(a, b), ops::assign_sub(b, a)}));
  EXPECT_EQ(std::pair(value(session.read(a)), value(session.read(b))), std::pair(11.0F, -9.0F));
  EXPECT_EQ(value(session.run(ops::assign_add(a, a))), 22);
}

TEST_P(StateTest, UpdatesInPlaceOnlyWhatNobodyHolds) {
  const Operation add = ops::assign_add(a, b);
  const Output reader = ops::reduce_sum(a * b);
  Session session = start();
  session.run(add);
  const void* address = session.read(a).data();
  session.run(reader, {}, {add});
  EXPECT_EQ(session.read(a).data(), address);

  const Tensor mine = Tensor::full({5000}, 3.0F);
  session.write(a, mine);
  session.run(add);
  const Tensor held = session.read(a);
  session.run(add);
  EXPECT_EQ(value(mine), 3);
  EXPECT_EQ(value(held), 13);
  EXPECT_EQ(value(start().read(a)), 1);
}

TEST_P(StateTest, PackedWeightsFollowTheirVariable) {
  const Variable w = ops::variable(ops::fill(graph, {64, 64}, 1.0F));
  const Output x = ops::placeholder(graph, DType::kFloat32, {64, 64});
  const Output product = ops::matmul(x, w * 2);
  const Operation grow = ops::assign_add(w, x);
  const Feeds ones = {{x, Tensor::full({64, 64}, 1.0F)}};
  Session session = start();
  for (int i = 1; i <= 3; ++i) {
    EXPECT_EQ(value(session.run(product, ones)), 128 * i);
    session.run(grow, ones);
  }
  session.write(w, ones[0].value);
  EXPECT_EQ(value(session.run(product, ones)), 128);
}

TEST_P(StateTest, FailedCheckStopsTheWriteAfterIt) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const ControlDependencies after(graph, {ops::check_numerics(x * 2, "bad x")});
  const Operation add = ops::assign_add(a, ops::fill(graph, {5000}, 1.0F));
  const Output constant = ops::constant(graph, 1) + 1;
  Session session = start();
  const Feeds bad = {{x, Tensor::scalar(std::numeric_limits<float>::infinity())}};
  EXPECT_ERROR(InvalidArgumentError, session.run(add, bad), "bad x");
  EXPECT_ERROR(InvalidArgumentError, session.run(constant, bad), "bad x");
  session.run(add, {{x, Tensor::scalar(0.0F)}});
  EXPECT_EQ(value(session.read(a)), 2);
}

TEST_P(StateTest, InitializerMayUseAnotherVariable) {
  const Variable twice = ops::variable(b * 2);
  const Output ready = ops::is_variable_initialized(twice);
  const Operation init = ops::global_variables_initializer(graph);
  EXPECT_EQ(value(start().read(twice)), 20);
  Session session(graph);
  EXPECT_FALSE(session.run(ready).item<bool>());
  EXPECT_ERROR(FailedPreconditionError, session.initialize_only({twice}), "uninitialized value b");
  session.run(init);
  EXPECT_TRUE(session.run(ready).item<bool>());
  session.write(b, Tensor::full({5000}, 0.0F));
  session.run(init);
  EXPECT_EQ(value(session.read(twice)), 20);
  EXPECT_FALSE(Session(graph).run(ready, {}, {init}).item<bool>());
}

TEST_P(StateTest, FailedRunNeverLeavesAnotherVariablesValue) {
  const Output ok = ops::placeholder(graph, DType::kBool, {});
  Session session = start();
  session.run(ops::assign_add(a, a));  // Now nothing shares its buffer.
  const ControlDependencies copied(graph, {ops::assign(b, a)});
  const ControlDependencies added(graph, {ops::assign_add(b, ops::fill(graph, {5000}, 100.0F))});
  const ControlDependencies set(graph, {ops::assign(a, b * 0)});
  const ControlDependencies checked(graph, {ops::assert_that(ok, "stop")});
  EXPECT_ERROR(InvalidArgumentError,
               session.run(ops::assign_add(a, b), {{ok, Tensor::scalar(false)}}), "stop");
  EXPECT_EQ(value(session.read(a)), 2);
}

TEST_P(StateTest, ThousandsOfOrderedWrites) {
  std::vector<Variable> variables;
  Targets updates;
  for (int i = 0; i < 3000; ++i) {
    updates.push_back(
        ops::assign_add(variables.emplace_back(ops::variable(ops::constant(graph, i))), 1));
  }
  const ControlDependencies after(graph, {ops::group(updates)});
  std::vector<Output> doubled;
  doubled.reserve(variables.size());
  for (const Variable& variable : variables) doubled.push_back(ops::assign_add(variable, variable));
  EXPECT_EQ(start().run(ops::add_n(doubled)).item<int>(), 3000 * 3001);
}

TEST_P(StateTest, ShapeChangesOnlyWhereAllowed) {
  const Output length = ops::placeholder(graph, DType::kInt32, {});
  const Output filled = ops::fill({length}, 1.0F);
  const Output size = ops::size(a);
  const Feeds three = {{length, Tensor::scalar(3)}};
  Session session = start();
  EXPECT_ERROR(InvalidArgumentError, session.run(ops::assign(a, filled), three), "[5000] and [3]");
  EXPECT_ERROR(InvalidArgumentError, session.write(a, Tensor::scalar(1.0F)), "'a'", "[5000]");
  EXPECT_EQ(session.run(size).item<int>(), 5000);
  session.run(ops::assign(a, filled, {.validate_shape = false}), three);
  session.write(a, session.read(a));
  EXPECT_EQ(session.run(ops::reduce_sum(a)).item<float>(), 3);
}

TEST_P(StateTest, RandomStreamGoesOnAcrossPlans) {
  graph.set_random_seed(7);
  const Output noise = ops::random_uniform(graph, {4});
  Session session = start();
  const Tensor first = session.run(noise);
  const Tensor second = session.run({noise, a})[0];
  EXPECT_NE(first, second);
  Session again = start();
  EXPECT_EQ(again.run(noise), first);
  EXPECT_EQ(again.run(noise), second);
}

TEST_P(StateTest, NoRunSeesHalfOfAnothersWrites) {
  const Output ones = ops::fill(graph, {5000}, 1.0F);
  const Operation step = ops::group({ops::assign_add(a, ones), ops::assign_add(b, ones)});
  const Output difference = b - a;
  graph.finalize();
  Session session = start();
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      for (int i = 0; i < 200; ++i) {
        if (id < 3) {
          session.run(step);
        } else {
          ASSERT_EQ(session.run(difference), Tensor::full({5000}, 9.0F));
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(session.read(a), Tensor::full({5000}, 601.0F));
}

}  // namespace
}  // namespace kiln
