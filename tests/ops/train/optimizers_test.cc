// Optimizers, clipping, schedules and moving averages. make_fixture.py has TensorFlow's side.
#include <limits>
#include <map>

#include "tests/ops/train/helpers.h"
#include "tests/support/allocations.h"
#include "tests/support/resource_variable.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

NamedNumbers tensorflow(const std::string& problem) { return fixture("tensorflow.txt", problem); }

// An embedding and a dense weight.
struct Problem {
  explicit Problem(bool resource = false)
      : table(variable(resource, Tensor::of<float>({4, 2}, {0.5, -1, 2, 0.25, -0.75, 1.5, 1, 1}),
                       "table")),
        weights(variable(resource, Tensor::of<float>({2}, {1.5, -0.5}), "w")) {}

  Variable variable(bool resource, const Tensor& value, const std::string& name) const {
    return resource ? resource_variable(graph, value, name)
                    : ops::variable(ops::constant(graph, value), {.name = name});
  }

  Session after(const Operation& update, const std::vector<Tensor>& batches) const {
    return trained_session(update, ids, batches);
  }

  Graph graph;
  Variable table;
  Variable weights;
  Output ids = ops::placeholder(graph, DType::kInt32, {kAny});
  Output loss = ops::reduce_sum(ops::square((ops::gather(table, ids) * weights) - 1));
};

void expect_no_allocation(Session& session, const Problem& problem, const Operation& update) {
  Step step = session.prepare({.feeds = {problem.ids}, .targets = {update}});
  for (int warm_up = 0; warm_up < 3; ++warm_up) step({rows_of({0, 1, 2})});
  // The same shape, with other numbers of distinct rows.
  const std::vector<Tensor> batches = {rows_of({3, 3, 3}), rows_of({1, 2, 1})};
  const AllocationCounter allocations;
  for (const Tensor& rows : batches) step({rows});
  EXPECT_EQ(allocations.count(), 0);
}

template <class Optimizer, class Options>
void expect_as_in_tensorflow(const std::string& name, Options options) {
  for (const bool resource : {false, true}) {
    SCOPED_TRACE(name + (resource ? " on resource variables" : ""));
    const Problem problem(resource);
    const Variable step = train::get_or_create_global_step(problem.graph);
    options.learning_rate = train::exponential_decay(0.1, step, 2, 0.5);
    Optimizer optimizer(options);
    const auto clipped = train::clip_by_global_norm(optimizer.compute_gradients(problem.loss), 12);
    const ControlDependencies after(
        problem.graph, {optimizer.apply_gradients(clipped.gradients, {.global_step = step})});
    const Operation update = train::ExponentialMovingAverage({.decay = 0.22, .num_updates = step})
                                 .apply({problem.weights});
    Session session = problem.after(update, {rows_of({0, 2, 0}), rows_of({1}), rows_of({2, 2})});

    NamedNumbers expected = tensorflow(name);
    EXPECT_EQ(problem.graph.global_variables().size(), expected.size());
    for (const Variable& variable : problem.graph.global_variables()) {
      EXPECT_THAT(numbers(session.read(variable)), near(expected[variable.op().name()], 2e-5))
          << variable;
    }
    expect_no_allocation(session, problem, update);
  }
}

TEST(Optimizers, GiveTensorFlowsVariablesNamesAndValues) {
  expect_as_in_tensorflow<train::SGD>("sgd", train::GradientDescentOptions{});
  expect_as_in_tensorflow<train::Momentum>("momentum", train::MomentumOptions{});
  expect_as_in_tensorflow<train::Momentum>(
      "nesterov", train::MomentumOptions{.momentum = 0.5, .use_nesterov = true});
  expect_as_in_tensorflow<train::Adam>("adam", train::AdamOptions{});
  expect_as_in_tensorflow<train::RMSProp>("rms_prop", train::RMSPropOptions{});
  expect_as_in_tensorflow<train::RMSProp>("centered",
                                          train::RMSPropOptions{.momentum = 0.5, .centered = true});
  expect_as_in_tensorflow<train::Adagrad>("adagrad", train::AdagradOptions{});
}

TEST(Optimizers, KeepRowsSparseThroughAliasesAndSums) {
  const Problem problem;
  const Output loss =
      problem.loss + ops::reduce_sum(ops::gather(ops::identity(problem.table), {3, 3}));
  const auto found = train::SGD().compute_gradients(loss, {.var_list = {problem.table}});
  const Feeds feeds = {{problem.ids, rows_of({0})}};
  ASSERT_TRUE(found[0].rows);
  EXPECT_THAT(evaluate(found[0].rows, feeds), testing::UnorderedElementsAre(0, 3, 3));
  EXPECT_THAT(evaluate(train::to_dense(found[0]), feeds), near({-0.75, 0.5, 0, 0, 0, 0, 2, 2}));
}

TEST(Optimizers, LazyAdamMovesOnlyTheRowsOfTheStep) {
  const auto table_after = [](bool lazy, const std::vector<Tensor>& batches) {
    const Problem problem;
    const Operation update =
        train::Adam({.learning_rate = 0.1, .lazy = lazy}).minimize(problem.loss);
    return numbers(problem.after(update, batches).read(problem.table));
  };
  const Tensor first = rows_of({0, 2, 0});
  EXPECT_THAT(table_after(true, {first, first}), near(table_after(false, {first, first})));
  EXPECT_EQ(table_after(true, {first, rows_of({1})})[0], table_after(true, {first})[0]);
  EXPECT_NE(table_after(false, {first, rows_of({1})})[0], table_after(false, {first})[0]);
}

TEST(Optimizers, UpdateFromTheValuesBeforeTheStep) {
  const Graph graph;
  const Variable a = ops::variable(ops::constant(graph, 2.0));
  const Variable b = ops::variable(ops::constant(graph, 3.0, {.dtype = DType::kFloat64}));
  const Variable unused = ops::variable(ops::constant(graph, 7.0));
  const Output rate = ops::placeholder(graph, DType::kFloat32, {});
  const Output loss = a * ops::cast(b, DType::kFloat32);
  const Operation update = train::SGD({.learning_rate = rate}).minimize(loss);
  EXPECT_EQ(update.name(), "GradientDescent");
  Session session(graph);
  session.initialize();
  EXPECT_EQ(session.run(loss, {{rate, Tensor::scalar(0.5F)}}, {update}).item<float>(), 6);
  EXPECT_EQ(session.read(a).item<float>(), 0.5);
  EXPECT_EQ(session.read(b).item<double>(), 2);
  EXPECT_EQ(session.read(unused).item<float>(), 7);
}

TEST(Optimizers, ShareSlotsBetweenTheirOwnSteps) {
  const Problem problem;
  train::Adam adam;
  adam.minimize(problem.loss, {.var_list = {problem.weights}});
  adam.minimize(problem.loss * 2, {.var_list = {problem.weights}});
  EXPECT_THAT(names_of(adam.variables()),
              ElementsAre("beta1_power", "beta2_power", "w/Adam", "w/Adam_1"));
  EXPECT_EQ(adam.get_slot(problem.weights, "v").name(), "w/Adam_1:0");
  EXPECT_FALSE(adam.get_slot(problem.table, "v"));
  train::Adam other;
  other.minimize(problem.loss, {.var_list = {problem.weights}});
  EXPECT_EQ(other.get_slot(problem.weights, "m").name(), "w/Adam_2:0");
  EXPECT_EQ(problem.graph.trainable_variables().size(), 2U);
}

TEST(Optimizers, RefuseBadInputAndAddNothing) {
  const Problem problem;
  const Output flat = ops::stop_gradient(problem.loss);
  const Graph other;
  const Variable foreign = train::get_or_create_global_step(other);
  train::Momentum momentum;
  const std::size_t nodes = problem.graph.node_count();
  EXPECT_THAT([&] { momentum.minimize(flat); }, throws<InvalidArgumentError>("StopGradient"));
  EXPECT_THAT([&] { momentum.apply_gradients({{problem.weights, problem.table}}); },
              throws<InvalidArgumentError>("'w:0'"));
  EXPECT_THAT([&] { train::Adam({.learning_rate = {0.1, 0.2}}).minimize(problem.loss); },
              throws<InvalidArgumentError>("learning rate"));
  EXPECT_THROW(train::Adagrad({.initial_accumulator_value = 0}), InvalidArgumentError);
  // This fails after the slots are made, so the optimizer must forget them.
  EXPECT_THROW(momentum.minimize(problem.loss, {.global_step = foreign}), InvalidArgumentError);
  EXPECT_EQ(problem.graph.node_count(), nodes);
  EXPECT_TRUE(momentum.variables().empty());
  momentum.minimize(problem.loss);
  EXPECT_THAT(names_of(momentum.variables()), ElementsAre("table/Momentum", "w/Momentum"));
  problem.graph.finalize();
  EXPECT_THAT([&] { momentum.minimize(problem.loss); },
              throws<GraphFinalizedError>("optimizers_test.cc"));
}

TEST(Clipping, ScalesOnlyWhatIsTooLarge) {
  const Graph graph;
  const Output a = ops::constant(graph, {3.0, 0.0});
  const ops::ClippedTensors clipped = ops::clip_by_global_norm({a, 4.0}, 1);
  EXPECT_THAT(evaluate(clipped.global_norm), near({5}));
  EXPECT_THAT(evaluate(clipped.tensors[0]), near({0.6, 0}));
  EXPECT_THAT(evaluate(ops::clip_by_global_norm({a}, 10).tensors[0]), near({3, 0}));
  EXPECT_THAT(evaluate(ops::clip_by_global_norm({a * 0}, 10).tensors[0]), near({0, 0}));
  EXPECT_THAT(
      evaluate(ops::clip_by_global_norm({a, std::numeric_limits<float>::infinity()}, 1).tensors[0]),
      testing::Each(testing::IsNan()));
}

TEST(Schedules, GiveTensorFlowsRates) {
  const Graph graph;
  const Variable step = train::get_or_create_global_step(graph);
  const std::map<std::string, Output> schedules = {
      {"exponential", train::exponential_decay(0.5, step, 4, 0.1)},
      {"staircase", train::exponential_decay(0.5, step, 4, 0.1, {.staircase = true})},
      {"inverse_time", train::inverse_time_decay(0.5, step, 4, 3)},
      {"polynomial", train::polynomial_decay(0.5, step, 4, {.end_learning_rate = 0.1, .power = 2})},
      {"cycle", train::polynomial_decay(0.5, step, 4, {.cycle = true})},
      {"cosine", train::cosine_decay(0.5, step, 4, {.alpha = 0.2})},
      {"piecewise", train::piecewise_constant(step, {2, 5}, {0.5, 0.3, 0.1})}};
  EXPECT_THROW(train::cosine_decay(0.5, step, 0), InvalidArgumentError);
  EXPECT_THROW(train::piecewise_constant(step, {5, 2}, {1, 2, 3}), InvalidArgumentError);
  EXPECT_THROW(train::piecewise_constant(step, {2}, {1}), InvalidArgumentError);
  graph.finalize();
  EXPECT_EQ(train::get_or_create_global_step(graph), step);

  Session session(graph);
  for (const auto& [name, schedule] : schedules) {
    std::vector<double> rates;
    for (std::int64_t i = 0; i < 10; ++i) {
      session.write(step, Tensor::scalar(i));
      rates.push_back(session.run(schedule).item<float>());
    }
    EXPECT_THAT(rates, near(tensorflow("schedules")[name], 1e-6)) << name;
  }
}

TEST(MovingAverage, StartsAtAVariablesOwnDrawAndAtZeroForATensor) {
  const Graph graph;
  const Variable w = get_variable(graph, "w", {3});
  const Output eight = ops::constant(graph, 8.0);
  train::ExponentialMovingAverage averages({.decay = 0.75});
  EXPECT_FALSE(averages.average(w));
  const Operation update = averages.apply({w, eight});
  Session session(graph);
  session.initialize();
  session.run(update);
  EXPECT_EQ(session.read(averages.average(w)), session.read(w));
  EXPECT_EQ(session.read(averages.average(eight)).item<float>(), 2);
}

}  // namespace
}  // namespace kiln::test
