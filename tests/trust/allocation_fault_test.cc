// Fails each allocation of a call in turn. The call throws, and all works as before.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <new>
#include <optional>

#include "kiln/kiln.h"

namespace {

// How many allocations may still succeed; negative for all of them.
constinit std::atomic<std::int64_t> allocations_left = -1;
// Whether memory stays short after the first failure, as it would on a full machine.
constinit std::atomic<bool> stays_short = false;
constinit std::atomic<bool> has_failed = false;

void* allocate(std::size_t size, std::size_t alignment = alignof(std::max_align_t)) noexcept {
  if (allocations_left == 0) {
    if (!stays_short) allocations_left = -1;
    has_failed = true;
    return nullptr;
  }
  if (allocations_left > 0) --allocations_left;
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, size) == 0 ? memory : nullptr;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

// Out of line, or GCC takes the free() in each for a mismatch with new.
#define REPLACED [[gnu::noinline]]
REPLACED void* operator new(std::size_t size) { return or_throw(allocate(size)); }
REPLACED void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return allocate(size);
}
REPLACED void* operator new(std::size_t size, std::align_val_t alignment) {
  return or_throw(allocate(size, static_cast<std::size_t>(alignment)));
}
REPLACED void operator delete(void* memory) noexcept { std::free(memory); }
REPLACED void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
REPLACED void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
REPLACED void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}

namespace kiln {
namespace {

class AllocationFaults : public testing::TestWithParam<bool> {
 protected:
  AllocationFaults() { stays_short = GetParam(); }

  enum class Outcome : std::uint8_t { kNeverFailed, kThrew, kCarriedOn };

  static Outcome fail_allocation(std::int64_t index, const std::function<void()>& call) {
    has_failed = false;
    allocations_left = index;
    Outcome outcome = Outcome::kThrew;
    try {
      call();
      outcome = has_failed ? Outcome::kCarriedOn : Outcome::kNeverFailed;
    } catch (const std::bad_alloc&) {
    } catch (const ResourceExhaustedError&) {
    }
    allocations_left = -1;
    return outcome;
  }
};

// Something of each kind: packed weights, a loop, a shape that depends on data, and an update.
struct Net {
  Net() {
    graph.set_random_seed(1);
    weights = ops::variable(ops::truncated_normal(graph, {8, 8}));
    count = ops::variable(ops::constant(graph, 0));
    const Output hidden = ops::relu(ops::matmul(x, weights) + 1);
    const Output sums = ops::scan([](const Output& sum, const Output& row) { return sum + row; },
                                  hidden, ops::zeros(graph, {8}));
    y = ops::exp(-ops::boolean_mask(sums, sums > 1));
    increment = ops::assign_add(count, 1);
    graph.finalize();
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 8});
  Variable weights;
  Variable count;
  Output y;
  Operation increment;
  Feeds feeds = {{x, Tensor::full({3, 8}, 0.5F)}};
};

TEST_P(AllocationFaults, InAFirstRunLeaveTheSessionWorking) {
  const Net net;
  Session reference(net.graph, {.threads = 1});
  reference.initialize();
  const Tensor want = reference.run(net.y, net.feeds);
  const Targets targets = {net.increment};
  std::int64_t index = 0;
  for (Outcome outcome = Outcome::kThrew; outcome != Outcome::kNeverFailed; ++index) {
    SCOPED_TRACE(index);
    Session session(net.graph, {.threads = 1});
    session.write(net.weights, reference.read(net.weights));
    session.write(net.count, Tensor::scalar(0));
    Tensor got;
    outcome = fail_allocation(index, [&] { got = session.run(net.y, net.feeds, targets); });
    const int count = session.read(net.count).item<int>();
    if (outcome != Outcome::kThrew) {
      ASSERT_EQ(got, want);
      ASSERT_EQ(count, 1);
    }
    ASSERT_EQ(session.run(net.y, net.feeds, targets), want);
    ASSERT_EQ(session.read(net.count).item<int>(), count + 1);
  }
  EXPECT_GT(index, 500);
}

// One session meets every failure, so that nothing may be left over from an earlier one.
TEST_P(AllocationFaults, InStepsAndScratchesLeaveTheSessionWorking) {
  const Net net;
  Session session(net.graph, {.threads = 1});
  Tensor got;
  const auto work = [&] {
    session.initialize_only({net.count});
    session.write(net.weights, Tensor::full({8, 8}, 0.25F));
    const Scratch scratch(net.graph);
    const Output total = ops::reduce_sum(ops::matmul(scratch(net.x), net.weights));
    Step step = session.prepare({{net.x}, {total}, {net.increment}});
    step({Tensor::full({1, 8}, 1.0F)});
    got = step({net.feeds[0].value})[0];
  };
  std::int64_t index = 0;
  for (; fail_allocation(index, work) != Outcome::kNeverFailed; ++index) {
    work();
    ASSERT_EQ(got.item<float>(), 24) << index;
    ASSERT_EQ(session.read(net.count).item<int>(), 2) << index;
    ASSERT_EQ(session.memory().plan_count, 0) << index;
  }
  EXPECT_GT(index, 200);
}

TEST_P(AllocationFaults, WhileBuildingLeaveTheGraphAsItWas) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 4});
  Output logits;
  Output loss;
  Operation train;
  const std::function<void()> changes[] = {
      [&] { logits = layers::dense(x, 2); },
      [&] { logits = ops::map_fn([](const Output& row) { return ops::tanh(row); }, logits); },
      [&] { loss = ops::reduce_mean(logits); },
      [&] { train = train::GradientDescent({.learning_rate = 0.1}).minimize(loss); }};
  for (const auto& change : changes) {
    const std::size_t nodes = graph.node_count();
    const std::size_t variables = graph.global_variables().size();
    for (std::int64_t index = 0; fail_allocation(index, change) == Outcome::kThrew; ++index) {
      ASSERT_EQ(graph.node_count(), nodes) << index;
      ASSERT_EQ(graph.global_variables().size(), variables) << index;
    }
  }
  Session session(graph, {.threads = 1});
  session.initialize();
  const Feeds feeds = {{x, Tensor::full({2, 4}, 0.1F)}};
  const float before = session.run(loss, feeds, {train}).item<float>();
  EXPECT_LT(session.run(loss, feeds).item<float>(), before);
}

INSTANTIATE_TEST_SUITE_P(OnceOrForGood, AllocationFaults, testing::Bool());

}  // namespace
}  // namespace kiln
