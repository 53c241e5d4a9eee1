// Weight decay, warm-up and gradient accumulation. make_keras_fixture.py has Keras's side.
#include <memory>

#include "tests/ops/train/helpers.h"
#include "tests/support/allocations.h"
#include "tests/support/resource_variable.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using Gradients = std::vector<train::VariableGradient>;

// An embedding under a dense layer.
struct Regression {
  explicit Regression(bool resource = false, std::int64_t rows = 4)
      : table(variable(resource, "table", {rows, 2})),
        kernel(variable(resource, "kernel", {2, 2})),
        bias(variable(resource, "bias", {2})),
        ids(ops::placeholder(graph, DType::kInt32, {kAny})) {}

  Variable variable(bool resource, const std::string& name, const Shape& shape) const {
    return resource ? resource_variable(graph, wave(name, shape), name)
                    : ops::variable(ops::constant(graph, wave(name, shape)), {.name = name});
  }

  // Keras's CosineDecay with a warm-up, whose decay starts where the warm-up ends.
  Output rate() const {
    return train::warm_up(train::cosine_decay(0.1, ops::maximum(step - 2, 0), 5), step, 2,
                          {.initial_learning_rate = 0.02});
  }

  Session after(const Operation& update, const std::vector<Tensor>& batches) const {
    return trained_session(update, ids, batches);
  }

  void expect_no_allocation_when_warm(Session& session, const Operation& update) const {
    Step prepared = session.prepare({.feeds = {ids}, .targets = {update}});
    for (int warm_up = 0; warm_up < 3; ++warm_up) prepared({rows_of({0, 1})});
    // The same shape, with other numbers of distinct rows.
    const std::vector<Tensor> batches = {rows_of({3, 3}), rows_of({2, 3})};
    const AllocationCounter allocations;
    for (const Tensor& rows : batches) prepared({rows});
    EXPECT_EQ(allocations.count(), 0);
  }

  Graph graph;
  Variable table;
  Variable kernel;
  Variable bias;
  Output ids;
  Variable step = train::get_or_create_global_step(graph);
  Output errors = ops::square(ops::matmul(ops::gather(table, ids), kernel) + bias - 1);
  Output sum = ops::reduce_sum(errors);
  Output mean = ops::reduce_mean(errors);
};

void expect_trained_as_in_keras(const std::string& name, const Regression& problem,
                                train::Optimizer& optimizer) {
  SCOPED_TRACE(name);
  const Operation update = optimizer.minimize(problem.sum, {.global_step = problem.step});
  Session session =
      problem.after(update, {rows_of({0, 2, 0}), rows_of({1}), rows_of({2, 2}), rows_of({0})});
  NamedNumbers expected = fixture("keras.txt", name);
  for (const Variable& variable : problem.graph.trainable_variables()) {
    EXPECT_THAT(numbers(session.read(variable)), near(expected[variable.op().name()])) << variable;
  }
  EXPECT_EQ(session.read(problem.step).item<std::int64_t>(), 4);
  problem.expect_no_allocation_when_warm(session, update);
}

TEST(WeightDecay, AdamWMatchesKeras) {
  for (const bool resource : {false, true}) {
    const Regression problem(resource);
    train::AdamW adam(
        {.learning_rate = problem.rate(), .weight_decay = 0.5, .exclude = train::is_bias_or_norm});
    expect_trained_as_in_keras("adamw", problem, adam);
    EXPECT_EQ(adam.get_slot(problem.kernel, "v").name(), "kernel/AdamW_1:0");
    EXPECT_EQ(adam.variables().size(), 8U);
  }
  train::AdamW by_default({.learning_rate = 0.1, .exclude = train::is_bias_or_norm});
  expect_trained_as_in_keras("adamw_defaults", Regression(), by_default);
}

TEST(WeightDecay, WrapsAnyOptimizer) {
  const Regression problem;
  const Output rate = problem.rate();
  train::SGD sgd({.learning_rate = rate});
  train::WeightDecay decayed(sgd, rate * 0.5, {.exclude = train::is_bias_or_norm});
  expect_trained_as_in_keras("sgd", problem, decayed);
}

TEST(WeightDecay, WhenLazyDecaysEachRowOfTheBatchOnce) {
  const Regression problem;
  train::Momentum still({.learning_rate = 0});
  train::WeightDecay decayed(still, 0.5, {.lazy = true});
  const Operation update = decayed.minimize(problem.sum);
  EXPECT_EQ(decayed.variables(), still.variables());
  Session session = problem.after(update, {rows_of({0, 2, 0})});
  std::vector<double> expected = numbers(wave("table", {4, 2}));
  for (const int element : {0, 1, 4, 5}) expected[element] /= 2;
  EXPECT_THAT(numbers(session.read(problem.table)), near(expected));
  problem.expect_no_allocation_when_warm(session, update);
}

TEST(WeightDecay, KnowsTheBiasesAndNormsOfTheLayers) {
  const Graph graph;
  const Output x = layers::layer_normalization(ops::ones(graph, {1, 2, 2}), {.axes = {1, 2}});
  layers::gru(layers::multi_head_attention(x, x, 2, 2), 2);
  for (const Variable& variable : graph.trainable_variables()) {
    EXPECT_NE(train::is_bias_or_norm(variable), variable.op().name().ends_with("kernel"))
        << variable;
  }
}

TEST(WarmUp, MatchesKerasAndMayBeEmpty) {
  const Regression problem;
  const Output rate = problem.rate();
  const Output at_once = train::warm_up(0.5, problem.step, 0);
  const Output from_zero = train::warm_up(0.5, problem.step, 4);
  Session session(problem.graph);
  std::vector<double> rates;
  for (std::int64_t i = 0; i < 10; ++i) {
    session.write(problem.step, Tensor::scalar(i));
    rates.push_back(session.run(rate).item<float>());
    EXPECT_EQ(session.run(at_once).item<float>(), 0.5);
    EXPECT_EQ(session.run(from_zero).item<float>(), std::min(0.125 * static_cast<double>(i), 0.5));
  }
  EXPECT_THAT(rates, near(fixture("keras.txt", "warm_up")["rates"], 1e-7));
}

using MakeOptimizer = std::function<std::shared_ptr<train::Optimizer>(const Output& rate)>;

// Each of these treats a row that a batch leaves out in its own way.
std::vector<MakeOptimizer> optimizers() {
  return {[](const Output& rate) {
            return std::make_shared<train::Momentum>(train::MomentumOptions{.learning_rate = rate});
          },
          [](const Output& rate) {
            return std::make_shared<train::Adam>(train::AdamOptions{.learning_rate = rate});
          },
          [](const Output& rate) {
            return std::make_shared<train::AdamW>(
                train::AdamWOptions{.learning_rate = rate, .weight_decay = 0.5, .lazy = true});
          }};
}

train::Accumulation accumulate(const Regression& problem, train::Optimizer& optimizer,
                               const train::AccumulateOptions& options = {}) {
  const auto update = [&](const Gradients& mean, const Output&) {
    return optimizer.apply_gradients(mean, {.global_step = problem.step});
  };
  return train::accumulate_gradients(optimizer.compute_gradients(problem.mean), update, options);
}

// The training loop of an Accumulation, with an update after each `count` micro-batches.
struct MicroBatchLoop {
  MicroBatchLoop(const Regression& problem, const train::Accumulation& accumulation,
                 std::int64_t count)
      : session(problem.after({}, {})),
        add(session.prepare({.feeds = {problem.ids}, .fetches = {accumulation.add}})),
        update(session.prepare({.targets = {accumulation.update}})),
        count(count) {}

  void run(const std::vector<Tensor>& batches) {
    for (const Tensor& rows : batches) {
      if (add({rows})[0].item<std::int64_t>() == count) update();
    }
  }

  Session session;
  Step add;
  Step update;
  std::int64_t count;
};

// Each variable of `expected` has the same value under its name in `found`.
void expect_same_variables(const Session& found, const Session& expected, double bound) {
  for (const Variable& variable : expected.graph().global_variables()) {
    const Variable twin(found.graph().get_tensor_by_name(variable.name()));
    EXPECT_THAT(numbers(found.read(twin)), near(numbers(expected.read(variable)), bound))
        << variable;
  }
}

Session after_joined_batches(const MakeOptimizer& make, const std::vector<Tensor>& batches) {
  const Regression joined(false, 9);
  return joined.after(make(joined.rate())->minimize(joined.mean, {.global_step = joined.step}),
                      batches);
}

TEST(Accumulation, EqualsTheJoinedBatch) {
  for (const MakeOptimizer& make : optimizers()) {
    const Session expected = after_joined_batches(
        make,
        {rows_of({0, 8, 0, 2, 2, 5}), rows_of({7, 7, 7, 7, 7, 7}), rows_of({1, 2, 3, 4, 5, 6})});
    for (const bool resource : {false, true}) {
      const Regression problem(resource, 9);
      MicroBatchLoop loop(problem, accumulate(problem, *make(problem.rate())), 3);
      // The last two make no update, so the weights, slots, powers and global step must not move.
      const std::vector<Tensor> batches = {rows_of({0, 8}), rows_of({0, 2}), rows_of({2, 5}),
                                           rows_of({7, 7}), rows_of({7, 7}), rows_of({7, 7}),
                                           rows_of({1, 2}), rows_of({3, 4}), rows_of({5, 6}),
                                           rows_of({0, 1}), rows_of({0, 1})};
      loop.run(batches);
      expect_same_variables(loop.session, expected, 1e-5);
      // The second pass joins other micro-batches, with other numbers of distinct rows.
      const AllocationCounter allocations;
      loop.run(batches);
      EXPECT_EQ(allocations.count(), 0);
    }
  }
}

TEST(Accumulation, WeighsMicroBatchesOfDifferentSizes) {
  const MakeOptimizer make = optimizers()[0];
  const Regression problem(false, 9);
  MicroBatchLoop loop(
      problem, accumulate(problem, *make(problem.rate()), {.weight = ops::size(problem.ids)}), 2);
  loop.run({rows_of({0, 8, 3}), rows_of({1}), rows_of({}), rows_of({2, 0})});
  const Session expected = after_joined_batches(make, {rows_of({0, 8, 3, 1}), rows_of({2, 0})});
  expect_same_variables(loop.session, expected, 1e-5);
  EXPECT_THAT([&] { loop.update(); }, throws<InvalidArgumentError>("no micro-batch was added"));
  expect_same_variables(loop.session, expected, 1e-5);
}

TEST(Accumulation, ResumesFromItsVariablesBetweenUpdates) {
  const Regression problem;
  train::Adam adam;
  const train::Accumulation accumulation = accumulate(problem, adam);
  EXPECT_THAT(names_of(accumulation.variables),
              ElementsAre("Accumulator/count", "Accumulator/total_weight", "table/Accumulator",
                          "table/Accumulator_uses", "kernel/Accumulator", "bias/Accumulator"));
  MicroBatchLoop unbroken(problem, accumulation, 3);
  MicroBatchLoop resumed(problem, accumulation, 3);
  unbroken.run({rows_of({0, 1})});
  for (const Variable& variable : problem.graph.global_variables()) {
    resumed.session.write(variable, unbroken.session.read(variable));
  }
  for (MicroBatchLoop* loop : {&unbroken, &resumed}) loop->run({rows_of({2}), rows_of({3})});
  EXPECT_EQ(resumed.session.read(problem.step).item<std::int64_t>(), 1);
  expect_same_variables(resumed.session, unbroken.session, 0);
}

TEST(Accumulation, ClipsAndAveragesOnlyOnAnUpdate) {
  const Graph graph;
  const Variable w = ops::variable(ops::constant(graph, 0.0));
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  train::SGD sgd({.learning_rate = 1});
  train::ExponentialMovingAverage averages({.decay = 0.5});
  const train::Accumulation accumulation = train::accumulate_gradients(
      sgd.compute_gradients(w * x), [&](const Gradients& mean, const Output&) {
        const ControlDependencies after(
            graph, {sgd.apply_gradients(train::clip_by_global_norm(mean, 4).gradients)});
        return averages.apply({w});
      });
  Session session(graph);
  session.initialize();
  // The means are 1, and 10, which is clipped to 4.
  for (const float value : {9.0F, -7.0F, 20.0F, 0.0F, 100.0F}) {
    const Tensor count = session.run(accumulation.add, {{x, Tensor::scalar(value)}});
    if (count.item<std::int64_t>() == 2) session.run(accumulation.update);
  }
  EXPECT_THAT(numbers(session.read(w)), near({-5}));
  EXPECT_THAT(numbers(session.read(averages.average(w))), near({-2.75}));
}

TEST(Accumulation, GivesTheUpdateItsTotalWeight) {
  const Graph graph;
  const Variable w = ops::variable(ops::constant(graph, 0.0));
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const auto update = [&](const Gradients&, const Output& weight) {
    return ops::assign(w, ops::cast(weight, DType::kFloat32)).op();
  };
  const train::Accumulation accumulation =
      train::accumulate_gradients(train::SGD().compute_gradients(w * x), update, {.weight = x});
  Session session(graph);
  session.initialize();
  for (const float value : {3.0F, 4.0F})
    session.run(accumulation.add, {{x, Tensor::scalar(value)}});
  for (const float bad : {-1.0F, NAN, INFINITY}) {
    const Feeds feeds = {{x, Tensor::scalar(bad)}};
    EXPECT_THAT([&] { session.run(accumulation.add, feeds); },
                throws<InvalidArgumentError>("weight must be finite and at least 0"));
  }
  session.run(accumulation.update);
  EXPECT_THAT(numbers(session.read(w)), near({7}));
}

TEST(Accumulation, DoesNotOverflowInFloat16) {
  const Graph graph;
  const Variable w = ops::variable(ops::zeros(graph, {2}, {.dtype = DType::kFloat16}));
  train::SGD sgd({.learning_rate = 1});
  const auto update = [&](const Gradients& mean, const Output&) {
    return sgd.apply_gradients(mean);
  };
  Gradients gradients = sgd.compute_gradients(w * 3);
  const Variable table = ops::variable(ops::zeros_like(w));
  gradients.push_back(sgd.compute_gradients(ops::gather(table, 1) * 5)[0]);
  const train::Accumulation sums = train::accumulate_gradients(gradients, update, {.weight = 1e5});
  Session session(graph);
  session.initialize();
  for (const Operation& target : {sums.add.op(), sums.add.op(), sums.update}) session.run(target);
  EXPECT_THAT(numbers(session.read(w)), near({-3, -3}));
  EXPECT_THAT(numbers(session.read(table)), near({0, -5}));
}

TEST(Updates, RefuseBadInputAndAddNothing) {
  const Regression problem;
  train::Adam adam;
  const Gradients gradients = adam.compute_gradients(problem.sum);
  const std::size_t nodes = problem.graph.node_count();
  const auto refused = [&](const char* text, const std::function<void()>& call) {
    EXPECT_THAT(call, throws<InvalidArgumentError>(text));
    EXPECT_EQ(problem.graph.node_count(), nodes) << text;
  };
  const auto forgets_its_node = [&](const Gradients& mean, const Output&) {
    adam.apply_gradients(mean);
    return Operation();
  };
  refused("warmup_steps", [&] { train::warm_up(0.1, problem.step, -1); });
  refused("weight decay", [&] { train::AdamW({.weight_decay = -1}).minimize(problem.sum); });
  refused("weight decay", [&] { train::WeightDecay(adam, {1, 2}).minimize(problem.sum); });
  refused("the weight must",
          [&] { train::accumulate_gradients(gradients, forgets_its_node, {.weight = -1}); });
  refused("return its node", [&] { train::accumulate_gradients(gradients, forgets_its_node); });
  refused("'bias:0'",
          [&] { train::accumulate_gradients({{problem.bias, problem.table}}, forgets_its_node); });
  EXPECT_TRUE(adam.variables().empty());
}

}  // namespace
}  // namespace kiln::test
