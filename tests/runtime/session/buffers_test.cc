// The caller's own memory, as feeds and as results.
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <numeric>

#include "kiln/kiln.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

template <class Range>
std::span<std::byte> room_in(Range& range) {
  return std::as_writable_bytes(std::span(range));
}

class Buffers : public testing::Test {
 protected:
  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 2}, {.name = "x"});
  Variable w = ops::variable(ops::constant(graph, {2.0F, 3.0F}));
  Output y = ops::relu(x * w) + 1;
  Session session{graph};
  std::array<float, 4> frame = {1, 2, 3, 4};
  Tensor borrowed = Tensor::borrow<float>({2, 2}, frame);

  Buffers() { session.initialize(); }
};

TEST_F(Buffers, ABorrowedFeedShowsWhatTheMemoryHoldsAndIsNeverWritten) {
  EXPECT_THAT(session.run(y, {{x, borrowed}}).values<float>(), ElementsAre(3, 7, 7, 13));
  frame[0] = 10;
  EXPECT_EQ(session.run(y, {{x, Tensor::borrow<float>({2, 2}, frame)}}).values<float>()[0], 21);
  borrowed.mutable_values<float>()[1] = -1;
  EXPECT_THAT(frame, ElementsAre(10, 2, 3, 4));
}

TEST_F(Buffers, NothingThatOutlivesACallRefersToBorrowedMemory) {
  const Variable kept = ops::variable(ops::zeros(graph, {2, 2}));
  const Output always = ops::constant(graph, true);
  const std::vector<Output> fetches = {
      x,
      ops::reshape(x, {2, -1}),
      ops::constant(graph, borrowed),
      ops::assign(kept, x),
      ops::cond(
          always, [&] { return x; }, [&] { return -x; }),
      ops::while_loop([&](const ops::LoopValues&) { return ops::logical_not(always); },
                      [](const ops::LoopValues& values) { return values; }, {x})[0]};
  std::vector<Tensor> results = session.run(fetches, {{x, borrowed}});
  session.write(w, Tensor::borrow<float>({2}, std::span(frame).first(2)));
  frame.fill(-1);
  results.push_back(session.read(kept));
  for (const Tensor& result : results) EXPECT_THAT(result.values<float>(), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(session.read(w).values<float>(), ElementsAre(1, 2));
}

TEST_F(Buffers, AFedWeightThatChangesInPlaceIsPackedAgain) {
  const Output weight = ops::placeholder(graph, DType::kFloat32, {64, 64});
  const Output last = ops::while_loop([](const ops::LoopValues& v) { return v[0] < 2; },
                                      [&](const ops::LoopValues& v) {
                                        return ops::LoopValues{v[0] + 1, ops::matmul(v[1], weight)};
                                      },
                                      {0, ops::ones(graph, {8, 64})})[1];
  std::vector<float> memory(64 * 64);
  const Tensor feed = Tensor::borrow<float>({64, 64}, memory);
  Step step = session.prepare({{weight}, {last}});
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    std::ranges::fill(memory, value);
    EXPECT_EQ(step({feed})[0], Tensor::full({8, 64}, 64 * 64 * value * value));
  }
}

TEST_F(Buffers, FeedsAndResultsMayLieAtAnyAddress) {
  Step step = session.prepare({{x}, {y}});
  for (std::size_t offset = 0; offset < 9; ++offset) {
    std::vector<std::byte> in(offset + sizeof(frame));
    std::vector<std::byte> out(offset + sizeof(frame));
    std::memcpy(&in[offset], frame.data(), sizeof(frame));
    step.run_into({Tensor::borrow(DType::kFloat32, {2, 2}, std::span(in).subspan(offset))},
                  {std::span(out).subspan(offset)});
    EXPECT_EQ(Tensor::from_bytes(DType::kFloat32, {2, 2}, std::span(out).subspan(offset)),
              Tensor::of<float>({2, 2}, {3, 7, 7, 13}));
  }
}

TEST_F(Buffers, BorrowingAndRunningIntoAllocateNothingWhenWarm) {
  Step step = session.prepare({{x}, {y, x}});
  std::array<float, 4> scores = {};
  std::array<float, 4> echo = {};
  const auto call = [&] {
    step.run_into({Tensor::borrow<float>({2, 2}, frame)}, {room_in(scores), room_in(echo)});
  };
  call();
  call();
  const AllocationCounter allocations;
  call();
  EXPECT_EQ(allocations.count(), 0);
  EXPECT_THAT(scores, ElementsAre(3, 7, 7, 13));
  EXPECT_EQ(echo, frame);
}

TEST_F(Buffers, AResultMayOverwriteItsFeed) {
  session.prepare({{x}, {ops::transpose(x) + x}}).run_into({borrowed}, {room_in(frame)});
  EXPECT_THAT(frame, ElementsAre(2, 5, 5, 8));
}

TEST_F(Buffers, RunningIntoGivesTheShapeOfAResultThatDependsOnData) {
  Step step = session.prepare({{x}, {ops::boolean_mask(x, x > 1)}});
  std::array<float, 4> passed = {};
  EXPECT_THAT(step.run_into({borrowed}, {room_in(passed)}), ElementsAre(Shape({3})));
  EXPECT_THAT(passed, ElementsAre(2, 3, 4, 0));
  EXPECT_ERROR(InvalidArgumentError, step.run_into({borrowed}, {room_in(passed).first(8)}), "12");
}

TEST_F(Buffers, BadMemoryIsRefusedBeforeAnythingRuns) {
  const Output update = ops::assign_add(w, {1.0F, 1.0F});
  Step step = session.prepare({{x}, {y, -x}, {update}});
  std::array<float, 8> out = {};
  const std::span<std::byte> room = room_in(out);
  EXPECT_THROW(step.run_into({borrowed}, {room}), InvalidArgumentError);
  EXPECT_THROW(step.run_into({borrowed}, {room.first(16), room.last(15)}), InvalidArgumentError);
  EXPECT_ERROR(InvalidArgumentError, step.run_into({borrowed}, {room, room.subspan(8)}), "overlap");
  EXPECT_THAT(session.read(w).values<float>(), ElementsAre(2, 3));
  EXPECT_THROW(Tensor::borrow<float>({3, 2}, frame), InvalidArgumentError);
}

TEST_F(Buffers, AdoptedMemoryIsFreedOnceByItsLastUserAndNeverWritten) {
  int deleted = 0;
  const auto adopt = [&](const Shape& shape) {
    return Tensor::adopt<float>(shape, std::span(frame).first(2), [&] { ++deleted; });
  };
  EXPECT_THROW(adopt({3}), InvalidArgumentError);
  EXPECT_EQ(deleted, 1);
  session.write(w, adopt({2}));
  EXPECT_EQ(session.read(w).data(), frame.data());
  EXPECT_EQ(deleted, 1);
  session.run(ops::assign_add(w, {1.0F, 1.0F}).op());
  EXPECT_EQ(deleted, 2);
  EXPECT_THAT(frame, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(session.read(w).values<float>(), ElementsAre(2, 3));
}

TEST_F(Buffers, RowsAreCopiedWithoutTheirPadding) {
  std::array<std::uint8_t, 10> image = {};
  std::iota(image.begin(), image.end(), 0);
  EXPECT_EQ(Tensor::from_rows<std::uint8_t>({2, 2, 2}, image, 6),
            Tensor::of<std::uint8_t>({2, 2, 2}, {0, 1, 2, 3, 6, 7, 8, 9}));
  EXPECT_THROW(Tensor::from_rows<std::uint8_t>({2, 2, 2}, image, 7), InvalidArgumentError);
  EXPECT_THROW(Tensor::from_rows<std::uint8_t>({2, 2, 2}, image, 3), InvalidArgumentError);
}

}  // namespace
}  // namespace kiln::test
