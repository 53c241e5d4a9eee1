// Every rank runs every test. A rank that needs the weights of one process trains those by itself.
#include "kiln/mpi.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <set>
#include <thread>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/mpi/net.h"
#include "tests/mpi/watched_mpi.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::Each;

class MpiTest : public testing::Test {
 protected:
  Session started(const Graph& graph, Optimizations optimizations = {}) const {
    graph.finalize();
    Session session(graph, {.threads = 1, .optimizations = optimizations});
    session.initialize();
    job.broadcast_variables(session);
    return session;
  }

  // Each rank's `value`, by rank.
  std::vector<double> on_all_ranks(double value) const {
    const Graph graph;
    const Output own = ops::placeholder(graph, DType::kFloat64, {job.size()});
    const Output all = mpi::all_reduce(own, {.reduction = mpi::Reduction::kSum});
    Tensor one_hot = Tensor::full({job.size()}, 0.0);
    one_hot.mutable_values<double>()[job.rank()] = value;
    const auto values = started(graph).run(all, {{own, one_hot}}).values<double>();
    return {values.begin(), values.end()};
  }

  // Trains with `together` on parts of `size_of(step, rank)` examples, and with `alone` on all.
  // With an `update`, `together` takes a part in two micro-batches, and `update` follows.
  void expect_weights_of_one_process(const Net& net, const Operation& together,
                                     const Operation& alone,
                                     const std::function<int(int, int)>& size_of,
                                     const Operation& update = {}) const {
    // The schedules differ too, as they may for other shapes.
    Session session = started(net.graph, job.rank() == 1 ? Optimizations::none() : Optimizations());
    Session reference = started(net.graph);
    for (const Variable& item : net.graph.global_variables()) {
      reference.write(item, session.read(item));
    }
    const std::vector<float> before = weights_of(session);
    for (int step = 0; step < 6; ++step) {
      int first = 0;
      int total = 0;
      for (int rank = 0; rank < job.size(); total += size_of(step, rank++)) {
        if (rank == job.rank()) first = total;
      }
      const int size = size_of(step, job.rank());
      const int early = update ? size / 3 : 0;
      if (update) session.run(together, {{net.ids, words(step, first, early)}});
      session.run(together, {{net.ids, words(step, first + early, size - early)}});
      if (update) session.run(update);
      reference.run(alone, {{net.ids, words(step, 0, total)}});
    }
    const std::vector<float> weights = weights_of(session);
    EXPECT_THAT(weights, testing::Pointwise(testing::FloatNear(2e-6F), weights_of(reference)));
    EXPECT_FALSE(testing::Value(weights, testing::Pointwise(testing::FloatNear(1e-3F), before)));
    const std::size_t bits = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)});
    EXPECT_THAT(on_all_ranks(bits >> 16), Each(static_cast<double>(bits >> 16)));
  }

  const mpi::Job job{{.timeout_in_ms = 60'000}};
};

int uneven(int step, int rank) { return (step + (2 * rank)) % 3 == 0 ? 0 : 1 + step + (37 * rank); }

TEST_F(MpiTest, EqualBatchesReachTheWeightsOfOneProcess) {
  const Net net;
  train::Momentum momentum({.learning_rate = 0.002, .momentum = 0.9});
  expect_weights_of_one_process(net, mpi::DistributedOptimizer(momentum).minimize(net.loss),
                                momentum.minimize(net.loss), [](int, int) { return 8; });
}

TEST_F(MpiTest, SoDoUnequalAndEmptyOnesInSmallBucketsWithClipping) {
  const Net net;
  train::Adam adam({.epsilon = 1e-3});
  mpi::DistributedOptimizer distributed(
      adam, {.weight = ops::size_along(net.ids, 0), .bucket_bytes = 1000});
  const auto gradients = distributed.compute_gradients(net.loss);
  EXPECT_TRUE(gradients[0].rows);
  const auto own = adam.compute_gradients(net.loss);
  // Repeated rows count apart in a norm, so both sides have the same.
  expect_weights_of_one_process(
      net, distributed.apply_gradients(train::clip_by_global_norm(gradients, 0.5).gradients),
      adam.apply_gradients(train::clip_by_global_norm(own, 0.5).gradients), uneven);
}

TEST_F(MpiTest, SoDoAccumulatedOnesThatAreSentOnceForEachUpdate) {
  const Net net;
  train::Momentum momentum({.learning_rate = 0.002, .momentum = 0.9});
  const train::Accumulation sums = train::accumulate_gradients(
      momentum.compute_gradients(net.loss),
      [&](const auto& mean, const Output& weight) {
        return momentum.apply_gradients(mpi::all_reduce(mean, {.weight = weight}));
      },
      {.weight = ops::size_along(net.ids, 0)});
  expect_weights_of_one_process(net, sums.add, momentum.minimize(net.loss), uneven, sums.update);

  Session session = started(net.graph);
  const std::int64_t before = started_exchanges();
  session.run(sums.add, {{net.ids, words(0, 0, 4)}});
  EXPECT_EQ(started_exchanges(), before);
}

TEST_F(MpiTest, SoDoesASummedLossInsideABranch) {
  const Net net;
  Output size = ops::cast(ops::size(net.ids), DType::kFloat32);
  train::GradientDescent descent({.learning_rate = 1e-4});
  const auto own = descent.compute_gradients(net.loss * size);
  const auto step = [&] {
    const auto all = mpi::all_reduce(own, {.reduction = mpi::Reduction::kSum});
    const ControlDependencies after(net.graph, {descent.apply_gradients(all)});
    return ops::identity(size);
  };
  expect_weights_of_one_process(net, ops::cond(size > 0, step, [&] { return size; }),
                                descent.apply_gradients(own),
                                [](int, int rank) { return 3 + rank; });
}

TEST_F(MpiTest, AllReducesStartInTheOrderTheyWereBuiltAndOnlyIfNeeded) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny});
  const Output unfed = mpi::all_reduce(ops::placeholder(graph, DType::kFloat32, {}));
  // Whose shape depends on data.
  const Output ones = ops::ones_like(ops::unique(x).y);
  const Output count =
      mpi::all_reduce(ops::cast(ones, DType::kInt64), {.reduction = mpi::Reduction::kSum});
  const Output mean = mpi::all_reduce(ops::cast(x, DType::kFloat16));
  std::vector<Output> fetches = {count, ops::cast(mean, DType::kFloat32)};
  if (job.rank() == 1) std::ranges::reverse(fetches);
  auto results = started(graph).run(fetches, {{x, Tensor::full<float>({3}, job.rank())}});
  if (job.rank() == 1) std::ranges::reverse(results);
  EXPECT_THAT(results[0].values<std::int64_t>(), testing::ElementsAre(job.size()));
  EXPECT_THAT(results[1].values<float>(), Each((job.size() - 1) / 2.0F));
}

TEST_F(MpiTest, ATensorOfSeveralPiecesArrivesWhole) {
  const Graph graph;
  constexpr int kCount = (1 << 20) + 3;
  const Variable numbers = ops::variable(ops::zeros(graph, {kCount}, {.dtype = DType::kInt32}));
  const Output expected = ops::range(ops::constant(graph, kCount));
  const Output wrong = ops::count_nonzero(
      mpi::all_reduce(numbers, {.reduction = mpi::Reduction::kSum}) - (expected * job.size()));
  Session session = started(graph);
  if (job.rank() == 0) session.write(numbers, session.run(expected));
  job.broadcast_variables(session);
  EXPECT_EQ(session.run(wrong).item<std::int64_t>(), 0);
}

TEST_F(MpiTest, BucketsStartAmongTheBackwardKernels) {
  const std::function<Output(const Output&, int)> regularized = [](const Output& x, int) {
    return ops::dropout(layers::batch_normalization(x, {.training = true}), 0.1);
  };
  for (const bool is_plain : {true, false}) {
    const Net net(is_plain ? nullptr : regularized);
    train::Adam adam;
    mpi::DistributedOptimizer distributed(adam, {.bucket_bytes = kWidth * kWidth * sizeof(float)});
    auto gradients = distributed.compute_gradients(net.loss);
    if (!is_plain) gradients = train::clip_by_global_norm(gradients, 1).gradients;
    Targets targets = net.graph.get_collection_ops(collections::kUpdateOps);
    targets.push_back(distributed.apply_gradients(gradients));
    Session session = started(net.graph);
    for (const std::int64_t batch : {2, 32, 2048}) {
      std::string order;  // S is a start, W a wait, and p a product.
      const Step step = session.prepare({{net.ids}, {net.loss}, targets, {{batch}}});
      for (const ExplainedKernel& kernel : step.explain().kernels) {
        if (kernel.op == "MpiAllReduceStart") order += 'S';
        if (kernel.op == "MpiAllReduceWait") order += 'W';
        if (kernel.op.ends_with("MatMul")) order += 'p';
      }
      EXPECT_THAT(order, testing::MatchesRegex("p+Sp+Sp+Sp+Sp+S+p*W+p*"))
          << "for a batch of " << batch;
    }
  }
}

// Takes a step in whose backward pass, after the first bucket has started, a kernel calls `hook`.
void step_with_hook(const mpi::Job& job, const std::function<void()>& hook) {
  const auto same_shape = [](const ShapeContext& context) { return context.inputs; };
  const auto copy = [](KernelContext& context) {
    std::ranges::copy(context.input<float>(0), context.output<float>(0).begin());
  };
  const auto gradient = [](const BackwardContext& context) {
    return ops::custom(context.inputs[0].graph(), "Backward", {context.gradients[0]}).outputs();
  };
  const Net net([&](const Output& x, int layer) {
    if (layer != 2) return x;
    register_op(x.graph(),
                {"Backward", {{}}, {}, same_shape, [&](auto& run) { hook(), copy(run); }});
    register_op(x.graph(), {"Forward", {{}}, {}, same_shape, copy, {}, gradient});
    return ops::custom(x.graph(), "Forward", {x}).output(0);
  });
  train::Adam adam;
  const Operation update = mpi::DistributedOptimizer(adam, {.bucket_bytes = 1}).minimize(net.loss);
  Session session(net.graph);
  session.initialize();
  job.broadcast_variables(session);
  session.run(update, {{net.ids, words(0, 0, 64)}});
}

TEST_F(MpiTest, ABucketTravelsWhileAKernelRuns) {
  step_with_hook(job, [before = completed_all_reduces()] {
    for (int i = 0; i < 60'000 && completed_all_reduces() == before; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_GT(completed_all_reduces(), before);
  });
}

TEST_F(MpiTest, ARunThatThrowsBetweenStartAndWaitFailsTheJob) {
  const auto hook = [&] {
    if (job.rank() == 1) throw InvalidArgumentError("bad data");
  };
  EXPECT_ERROR(Error, step_with_hook(job, hook), job.rank() == 1 ? "bad data" : "a run threw");
}

TEST_F(MpiTest, AWarmStepAllocatesNothingOutsideMpi) {
  const Net net;
  train::Adam adam;
  const Operation update =
      mpi::DistributedOptimizer(adam, {.weight = ops::size(net.ids), .bucket_bytes = 1000})
          .minimize(net.loss);
  Session session = started(net.graph);
  Step step = session.prepare({.feeds = {net.ids}, .targets = {update}});
  const Tensor ids = words(0, 0, 5 + job.rank());
  const auto allocations_in = [&](int steps) {
    const std::int64_t by_mpi = allocations_inside_mpi();
    const AllocationCounter counter;
    for (int i = 0; i < steps; ++i) step({ids});
    return counter.count() - (allocations_inside_mpi() - by_mpi);
  };
  EXPECT_GT(allocations_in(3), 0);
  EXPECT_EQ(allocations_in(10), 0);
}

TEST_F(MpiTest, RanksShareTheirVariablesButNotTheirRandomDraws) {
  const Graph graph;
  graph.set_random_seed(1);
  const Variable weight = ops::variable(ops::random_normal(graph, Shape{}, {.seed = job.rank()}));
  const Variable text = ops::variable(ops::constant(graph, Tensor::of<std::string>({2}, {"", "a"})),
                                      {.trainable = false});
  const Output draw = ops::random_uniform(graph, Shape{});
  Session session(graph);
  session.initialize();
  const Tensor names = Tensor::of<std::string>({2}, {"rank", std::to_string(job.rank())});
  session.write(text, names);
  const double of_first = on_all_ranks(session.read(weight).item<float>())[0];
  job.broadcast_variables(session);
  EXPECT_EQ(session.read(weight).item<float>(), of_first);
  EXPECT_THAT(session.read(text).values<std::string_view>(), testing::ElementsAre("rank", "0"));
  const std::vector<double> draws = on_all_ranks(session.run(draw).item<float>());
  EXPECT_EQ(std::ssize(std::set(draws.begin(), draws.end())), job.size());
  EXPECT_EQ(draws[0], Session(graph).run(draw).item<float>());
}

TEST_F(MpiTest, DifferentGraphsAreRefusedOnEveryRank) {
  const bool is_odd = job.rank() == job.size() - 1;
  const std::string odd_rank = "rank " + std::to_string(job.size() - 1);
  const Graph shapes;
  ops::placeholder(shapes, DType::kFloat32, {is_odd ? 3 : 2}, {.name = "x"});
  EXPECT_ERROR(InvalidArgumentError, started(shapes), "different graphs", "'x'", "float32 [2]",
               odd_rank, "float32 [3]", "mpi_test.cc:");
  const Graph values;
  Tensor table = Tensor::full<float>({5000}, 1);
  table.mutable_values<float>().back() = is_odd ? 2 : 1;
  ops::constant(values, table, {.name = "table"});
  EXPECT_ERROR(InvalidArgumentError, started(values), "'table'", "another value", odd_rank);
  const Graph longer;
  if (is_odd) ops::no_op(longer, {.name = "extra"});
  EXPECT_ERROR(InvalidArgumentError, started(longer), "rank 0 has no further node", "'extra'");
  EXPECT_THAT(on_all_ranks(1), Each(1));
}

TEST_F(MpiTest, MisuseIsRefused) {
  const Net net;
  train::Adam adam;
  EXPECT_ERROR(InvalidArgumentError,
               mpi::DistributedOptimizer(adam).apply_gradients(adam.compute_gradients(net.loss)),
               "this rank's alone");
  const std::size_t nodes = net.graph.node_count();
  EXPECT_ERROR(InvalidArgumentError, mpi::all_reduce(net.ids), "a mean needs floats");
  EXPECT_ERROR(InvalidArgumentError, mpi::all_reduce(net.loss, {mpi::Reduction::kSum, 2}),
               "weight");
  EXPECT_EQ(net.graph.node_count(), nodes);
  const Output one = ops::constant(net.graph, 1.0F);
  const Output mean = mpi::all_reduce(one);
  const Output negative = mpi::all_reduce(one, {.weight = -1});
  EXPECT_ERROR(InvalidArgumentError, started(net.graph).run(negative),
               "weight in a mean cannot be -1");
  EXPECT_ERROR(GraphFinalizedError, mpi::all_reduce(net.loss), "finalized");
  Session session(net.graph);
  session.initialize();
  EXPECT_ERROR(FailedPreconditionError, session.run(mean), "call mpi::Job::broadcast_variables()");
  EXPECT_ERROR(FailedPreconditionError, mpi::Job(), "already has");
}

TEST_F(MpiTest, RanksThatAreOutOfStepAllFail) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny});
  const Output mean = mpi::all_reduce(x);
  Session session = started(graph);
  const Tensor value = Tensor::full<float>({job.rank() == 1 ? 3 : 2}, 1);
  EXPECT_ERROR(FailedPreconditionError, session.run(mean, {{x, value}}), "out of step",
               "float32 [2]", "rank 1 is at all_reduce/", "float32 [3]");
  EXPECT_ERROR(FailedPreconditionError, job.broadcast_variables(session), "job has failed");
}

TEST_F(MpiTest, AGraphWithAllReducesIsSavedImportedAndExported) {
  const auto folder =
      std::filesystem::path(testing::TempDir()) / ("mpi" + std::to_string(getpid()));
  const Net net;
  train::Adam adam;
  const Operation update = mpi::DistributedOptimizer(adam).minimize(net.loss);
  Session session = started(net.graph);
  const auto checkpoint = Saver(net.graph).save(session, folder / "model");
  export_saved_model(session, folder / "served",
                     {{"serving_default", {{{"ids", net.ids}}, {{"loss", net.loss}}}}});
  const Graph served;
  import_model(served, folder / "served");
  for (const Operation& node : served.get_operations())
    EXPECT_FALSE(node.type().starts_with("Mpi"));

  const Graph copy;
  const Model model = import_model(copy, checkpoint.string() + ".meta");
  Session resumed(copy);
  model.restore(resumed);
  job.broadcast_variables(resumed);
  const Tensor ids = words(0, 4 * job.rank(), 4);
  resumed.run(copy.get_operation_by_name(update.name()),
              {{copy.get_tensor_by_name(net.ids.name()), ids}});
  session.run(update, {{net.ids, ids}});
  EXPECT_EQ(weights_of(resumed), weights_of(session));
  std::filesystem::remove_all(folder);
}

struct OneMean {
  explicit OneMean(const mpi::Job& job) {
    session.initialize();
    job.broadcast_variables(session);
  }

  Graph graph;
  Output mean = mpi::all_reduce(ops::constant(graph, 1.0F));
  Session session{graph};
};

// Only rank 0 runs. The others hold back until it has given up, and then learn why it did.
template <class Expected>
void expect_wait_to_end(const std::function<void(OneMean&)>& run_alone, std::string_view cause) {
  const mpi::Job job;
  OneMean one(job);
  if (job.rank() == 0) {
    EXPECT_ERROR(Expected, run_alone(one), "MpiAllReduceWait", cause);
  }
  meet_all_ranks();
  EXPECT_ERROR(FailedPreconditionError, one.session.run(one.mean), "job has failed", cause);
}

TEST(MpiFailureTest, AWaitEndsWhenItsRunIsStopped) {
  expect_wait_to_end<CancelledError>(
      [](OneMean& one) {
        Cancellation cancellation;
        const std::jthread canceller([&, before = started_exchanges()] {
          while (started_exchanges() == before) std::this_thread::yield();
          cancellation.cancel();
        });
        one.session.run(one.mean, {}, {}, {.cancellation = &cancellation});
      },
      "cancelled");
  expect_wait_to_end<DeadlineExceededError>(
      [](OneMean& one) {
        for (const std::int64_t before = started_exchanges();;) {
          try {
            one.session.run(one.mean, {}, {}, {.timeout_in_ms = 50});
          } catch (const DeadlineExceededError&) {
            if (started_exchanges() > before) throw;  // Else it ran out while planning.
          }
        }
      },
      "within its timeout");
}

TEST(MpiFailureTest, ARankThatEndsOrThrowsIsMissed) {
  for (const bool throws : {false, true}) {
    try {
      const mpi::Job job;
      OneMean one(job);
      if (job.rank() != 1) {
        EXPECT_ERROR(FailedPreconditionError, one.session.run(one.mean),
                     throws ? "rank 1 has failed: an exception" : "rank 1 has ended");
      } else if (throws) {
        throw std::range_error("bad data");
      }
    } catch (const std::range_error&) {
      // It has done its work by passing the Job.
    }
  }
}

TEST(MpiFailureTest, TheOpsNeedAJob) {
  OneMean one{mpi::Job()};
  EXPECT_ERROR(FailedPreconditionError, one.session.run(one.mean), "while an mpi::Job is alive");
}

}  // namespace
}  // namespace kiln::test
