// Batcher and BatchStream. tests/io/model/savers_test.cc resumes one from a checkpoint.
#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <stdexcept>

#include "kiln/kiln.h"
#include "tests/ops/train/helpers.h"
#include "tests/support/allocations.h"
#include "tests/support/host.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using train::Batch;
using train::Batcher;
using train::BatcherOptions;
using train::BatchStream;
using Examples = std::vector<std::int64_t>;
using Batches = std::vector<Examples>;

Examples up_to(std::int64_t size) {
  Examples all(size);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<Tensor> own_indices(std::int64_t size) {
  return {Tensor::of<std::int64_t>({size}, up_to(size))};
}

// Each example is its own index. `before` is called first, with the batch's first example.
train::Dataset indices_on_demand(std::int64_t size,
                                 const std::function<void(std::int64_t)>& before = {}) {
  return {size, {{DType::kInt64}}, [before](auto examples, std::int64_t, auto tensors) {
            if (before) before(examples[0]);
            std::ranges::copy(examples, tensors[0].template mutable_values<std::int64_t>().begin());
          }};
}

Batches take(BatchStream& stream, std::size_t most = 10'000) {
  Batches batches;
  while (batches.size() < most) {
    const Batch* batch = stream.next();
    if (batch == nullptr) break;
    EXPECT_THAT(batch->tensors[0].values<std::int64_t>(),
                testing::ElementsAreArray(batch->examples));
    batches.push_back(batch->examples);
  }
  return batches;
}

Batches all_batches(std::int64_t size, const BatcherOptions& options) {
  BatchStream stream = Batcher(own_indices(size), options).stream();
  return take(stream);
}

TEST(Batcher, KeepsOrDropsEachEpochsShortBatch) {
  BatcherOptions options{.batch_size = 2, .shuffle = false, .epochs = 2};
  EXPECT_EQ(all_batches(5, options), (Batches{{0, 1}, {2, 3}, {4}, {0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(Batcher(own_indices(5), options).batches_per_epoch(), 3);
  EXPECT_EQ(all_batches(1, options), (Batches{{0}, {0}}));
  options.drop_remainder = true;
  EXPECT_EQ(all_batches(5, options), (Batches{{0, 1}, {2, 3}, {0, 1}, {2, 3}}));
  EXPECT_EQ(Batcher(own_indices(5), options).batches_per_epoch(), 2);
}

TEST(Batcher, ShufflesEveryExampleIntoEachEpochOnce) {
  for (const std::int64_t size : {1, 2, 20, 255, 256, 257, 1025}) {
    const Batches epochs = all_batches(size, {.batch_size = size, .epochs = 2});
    for (Examples order : epochs) {
      std::ranges::sort(order);
      EXPECT_EQ(order, up_to(size));
    }
    if (size < 20) continue;
    EXPECT_NE(epochs[0], epochs[1]);
    EXPECT_NE(all_batches(size, {.batch_size = size, .seed = 1, .epochs = 1})[0], epochs[1]);
  }
}

// A checkpoint holds only a position in these orders, so no platform or release may change them.
TEST(Batcher, KeepsItsOrders) {
  EXPECT_EQ(all_batches(8, {.seed = 7, .epochs = 2}),
            (Batches{{3, 2, 6, 7, 0, 1, 5, 4}, {2, 0, 1, 7, 6, 3, 4, 5}}));
  BatchStream huge = Batcher(indices_on_demand(1'000'000'000'000), {.batch_size = 2}).stream();
  EXPECT_THAT(huge.next()->examples, ElementsAre(774347681324, 824500117435));
}

TEST(Batcher, MakesAllOrdersEquallyLikely) {
  constexpr int kEach = 200;
  std::map<Examples, int> counts;
  for (const Examples& order : all_batches(4, {.epochs = 24 * kEach, .prefetch = 0})) {
    ++counts[order];
  }
  ASSERT_EQ(counts.size(), 24);
  double chi_squared = 0;
  for (const auto& [order, count] : counts) chi_squared += (count - kEach) * (count - kEach);
  EXPECT_LT(chi_squared / kEach, 49.7);  // Chance passes this once in a thousand.
}

TEST(Batcher, ShardsJoinIntoTheBatchOfOneProcess) {
  BatcherOptions options{.batch_size = 6, .epochs = 2};
  const Batches whole = all_batches(13, options);  // An epoch's last batch has one example.
  for (const int shards : {2, 4, 7}) {
    options.num_shards = shards;
    Batches joined(whole.size());
    for (options.shard = 0; options.shard < shards; ++options.shard) {
      const Batches parts = all_batches(13, options);
      ASSERT_EQ(parts.size(), whole.size());
      for (std::size_t i = 0; i < parts.size(); ++i) {
        EXPECT_THAT(parts[i].size() - (whole[i].size() / shards), testing::AnyOf(0, 1));
        joined[i].insert(joined[i].end(), parts[i].begin(), parts[i].end());
      }
    }
    EXPECT_EQ(joined, whole);
  }
  BatchStream last =
      Batcher({Tensor(DType::kFloat32, {1, 3})}, {.num_shards = 2, .shard = 1}).stream();
  const Batch& empty = *last.next();
  EXPECT_EQ(empty.tensors[0].shape(), Shape({0, 3}));
  EXPECT_EQ(empty.joined_size, 1);
  EXPECT_EQ(last.next()->epoch, 1);
}

TEST(Batcher, FollowsThePositionInItsSessionWithoutAddingNodes) {
  const BatcherOptions options{.batch_size = 4, .epochs = 2, .prefetch = 3};
  const Batches whole = all_batches(10, options);
  const Graph graph;
  const Batcher batcher(graph, own_indices(10), options);
  graph.finalize();
  EXPECT_THAT(names_of(graph.global_variables()), ElementsAre("batcher/position"));
  Session session(graph);
  session.initialize();
  BatchStream stream = batcher.stream(session);
  EXPECT_EQ(take(stream, 2), Batches(whole.begin(), whole.begin() + 2));
  const Tensor saved = session.read(batcher.position());
  take(stream, 2);
  EXPECT_THAT(numbers(saved), ElementsAre(0, 8));

  session.write(batcher.position(), saved);
  EXPECT_EQ(take(stream), Batches(whole.begin() + 2, whole.end()));
  EXPECT_EQ(batcher.stream(session).next(), nullptr);
  EXPECT_EQ(batcher.stream().next()->examples, whole[0]);

  session.write(batcher.position(), Tensor::of<std::int64_t>({2}, {0, 11}));
  EXPECT_THAT([&] { stream.next(); }, throws<InvalidArgumentError>("has 10 examples"));
  session.close();
  EXPECT_THAT([&] { stream.next(); }, throws<FailedPreconditionError>("closed"));
}

TEST(Batcher, ThrowsACallbacksErrorAtItsBatchAndThenTriesAgain) {
  for (const int prefetch : {0, 4}) {
    int failures = 2;
    const train::Dataset flaky = indices_on_demand(4, [&](std::int64_t example) {
      if (example == 2 && failures-- > 0) throw std::runtime_error("bad file");
    });
    BatchStream stream =
        Batcher(flaky, {.batch_size = 1, .shuffle = false, .epochs = 1, .prefetch = prefetch})
            .stream();
    EXPECT_EQ(take(stream, 2), (Batches{{0}, {1}}));
    EXPECT_THAT([&] { stream.next(); }, throws<std::runtime_error>("bad file"));
    EXPECT_THAT([&] { stream.next(); }, throws<std::runtime_error>("bad file"));
    EXPECT_EQ(take(stream), (Batches{{2}, {3}}));
  }
}

TEST(Batcher, FillsAheadAsFarAsAskedAndStopsWhenDestroyed) {
  std::atomic<int> calls = 0;
  const train::Dataset counted = indices_on_demand(100, [&](std::int64_t) {
    ++calls;
    calls.notify_all();
  });
  {
    BatchStream stream = Batcher(counted, {.batch_size = 1, .prefetch = 3}).stream();
    stream.next();
    for (int seen = calls; seen < 4; seen = calls) calls.wait(seen);
  }
  EXPECT_EQ(calls, 4);
}

TEST(Batcher, GoesOnInTheChildOfAFork) {
  if (kHasThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no thread after a fork";
  const BatcherOptions options{.batch_size = 1, .epochs = 1};
  const Batches whole = all_batches(9, options);
  BatchStream stream = Batcher(own_indices(9), options).stream();
  stream.next();
  const auto gives_the_rest = [&] {
    return take(stream) == Batches(whole.begin() + 1, whole.end());
  };
  EXPECT_EQ(in_child(gives_the_rest), "true");
  EXPECT_TRUE(gives_the_rest());
}

TEST(Batcher, AllocatesNothingWhenWarm) {
  const Graph graph;
  const Batcher batcher(graph, {Tensor(DType::kFloat32, {10, 3}), own_indices(10)[0]},
                        {.batch_size = 4});
  Session session(graph);
  session.initialize();
  BatchStream stream = batcher.stream(session);
  for (int i = 0; i < 4; ++i) stream.next();
  const AllocationCounter allocations;
  for (int i = 0; i < 20; ++i) stream.next();
  EXPECT_EQ(allocations.count(), 0);
}

TEST(Batcher, LeavesAloneATensorThatIsKept) {
  BatchStream stream = Batcher(own_indices(9), {.batch_size = 2, .shuffle = false}).stream();
  const Tensor kept = stream.next()->tensors[0];
  take(stream, 8);
  EXPECT_THAT(numbers(kept), ElementsAre(0, 1));
}

TEST(Batcher, TakesStringsAndShapesThatVary) {
  const BatcherOptions options{.batch_size = 2, .shuffle = false};
  const Tensor words = Batcher({Tensor::of<std::string>({3}, {"a", "bc", "d"})}, options)
                           .stream()
                           .next()
                           ->tensors[0];
  EXPECT_EQ(words, Tensor::of<std::string>({2}, {"a", "bc"}));

  // It always makes two rows, which is wrong for the last batch.
  const auto pad = [](auto examples, std::int64_t, auto tensors) {
    tensors[0] = Tensor(DType::kInt32, {2, examples.back()});
  };
  BatchStream padded = Batcher({5, {{DType::kInt32, {kAny}}}, pad}, options).stream();
  EXPECT_EQ(padded.next()->tensors[0].shape(), Shape({2, 1}));
  EXPECT_EQ(padded.next()->tensors[0].shape(), Shape({2, 3}));
  EXPECT_THAT([&] { padded.next(); }, throws<InvalidArgumentError>("needs int32 [1, ?]"));
}

TEST(Batcher, RefusesWhatGivesNoBatches) {
  const Graph graph;
  const auto expect_refused = [&](const std::vector<Tensor>& tensors, const BatcherOptions& options,
                                  const std::string& cause) {
    EXPECT_THAT([&] { return Batcher(graph, tensors, options); },
                throws<InvalidArgumentError>(cause));
  };
  expect_refused({}, {}, "at least one tensor");
  expect_refused({Tensor::scalar(1)}, {}, "is a scalar");
  expect_refused({own_indices(2)[0], own_indices(3)[0]}, {}, "tensor 1 has 3 rows");
  expect_refused(own_indices(0), {}, "needs examples");
  expect_refused(own_indices(3), {.batch_size = 0}, "batch_size must be positive");
  expect_refused(own_indices(3), {.drop_remainder = true}, "no batch of 32 from 3");
  expect_refused(own_indices(3), {.prefetch = -1}, "prefetch must be");
  expect_refused(own_indices(3), {.num_shards = 2, .shard = 2}, "no shard 2 among 2");
  EXPECT_TRUE(graph.get_operations().empty());
  Session session(graph);
  EXPECT_THAT([&] { Batcher(own_indices(3)).stream(session); },
              throws<FailedPreconditionError>("no position"));
}

}  // namespace
}  // namespace kiln::test
