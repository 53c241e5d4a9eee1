// get_variable(), initializers and layers.
#include <cmath>

#include "tests/ops/train/helpers.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;

class Layers : public testing::Test {
 protected:
  Output input(const Shape& shape) const { return ops::placeholder(graph, DType::kFloat32, shape); }
  Output counting(const Shape& shape) const {
    return ops::reshape(ops::cast(ops::range(graph, shape.num_elements()), DType::kFloat32), shape);
  }

  Graph graph;
};
using GetVariable = Layers;

TEST_F(GetVariable, FollowsVariableScopesAndNotNameScopes) {
  const NameScope names(graph, "weights");
  EXPECT_EQ(get_variable(graph, "weights", {2}).name(), "weights:0");
  const VariableScope outer(graph, "a");
  const VariableScope inner(graph, "b");
  EXPECT_EQ(get_variable(graph, "w", {2}).name(), "a/b/w:0");
}

TEST_F(GetVariable, HasThreeReuseModes) {
  const auto get = [&](Reuse reuse, const char* name) {
    const VariableScope scope(graph, "s", reuse);
    const VariableScope inherits(graph, "t");
    return get_variable(graph, name, {2});
  };
  const Variable w = get(Reuse::kNone, "w");
  EXPECT_THAT([&] { get(Reuse::kNone, "w"); },
              throws<AlreadyExistsError>("Variable s/t/w already exists"));
  EXPECT_THAT([&] { get(Reuse::kRequired, "v"); },
              throws<NotFoundError>("Variable s/t/v does not exist"));
  const Variable v = get(Reuse::kAuto, "v");
  graph.finalize();
  EXPECT_EQ(get(Reuse::kRequired, "w"), w);
  EXPECT_EQ(get(Reuse::kAuto, "v"), v);
  EXPECT_THROW(get(Reuse::kAuto, "u"), GraphFinalizedError);
}

TEST_F(GetVariable, RefusesWhatDoesNotFitAndAddsNothing) {
  const VariableScope scope(graph, "s", Reuse::kAuto);
  const Variable w = get_variable(graph, "w", {2, 3});
  ops::no_op(graph, {.name = "taken"});
  const std::size_t nodes = graph.node_count();
  EXPECT_EQ(get_variable(graph, "w"), w);
  EXPECT_THAT([&] { get_variable(graph, "w", {3, 2}); }, throws<InvalidArgumentError>("[2, 3]"));
  EXPECT_THAT([&] { get_variable(graph, "w", {2, 3}, {.dtype = DType::kInt32}); },
              throws<InvalidArgumentError>("int32"));
  EXPECT_THAT([&] { get_variable(graph, "v", {kAny}); },
              throws<InvalidArgumentError>("fully defined"));
  EXPECT_THAT([&] { get_variable(graph, "taken", {}); }, throws<AlreadyExistsError>("NoOp"));
  const Initializer scalar = [](const Graph& in, const Shape&, DType) {
    return ops::constant(in, 1.0);
  };
  EXPECT_THAT([&] { get_variable(graph, "v", {2}, {.initializer = scalar}); },
              throws<InvalidArgumentError>("initializer"));
  EXPECT_EQ(graph.node_count(), nodes);
}

TEST_F(GetVariable, IgnoresControlDependencies) {
  const ControlDependencies after(graph, {input({})});
  EXPECT_THAT(evaluate(get_variable(graph, "n", {2}, {.dtype = DType::kInt64})), near({0, 0}));
  EXPECT_TRUE(graph.trainable_variables().empty());
}

TEST_F(GetVariable, InitializersHaveTheirMeanAndVariance) {
  namespace init = initializers;
  const auto check = [](const Initializer& initializer, double mean, double variance) {
    const Graph own;
    own.set_random_seed(1);
    // 180 connections in, and 900 out.
    const ops::Moments moments = ops::moments(
        get_variable(own, "w", {3, 3, 20, 100}, {.initializer = initializer}), {0, 1, 2, 3});
    EXPECT_THAT(evaluate(moments.mean), near({mean}, (0.03 * std::sqrt(variance)) + 1e-6));
    EXPECT_THAT(evaluate(moments.variance), near({variance}, (0.04 * variance) + 1e-9));
  };
  check({}, 0, 2.0 / 1080);
  check(init::glorot_normal(), 0, 2.0 / 1080);
  check(init::he_uniform(), 0, 2.0 / 180);
  check(init::he_normal(), 0, 2.0 / 180);
  check(init::variance_scaling(
            {.scale = 3, .mode = init::Fan::kOut, .distribution = init::Distribution::kNormal}),
        0, 3.0 / 900);
  check(init::random_uniform({.minval = 1, .maxval = 7}), 4, 3);
  check(init::random_normal({.mean = 5, .stddev = 2}), 5, 4);
  check(init::truncated_normal(), 0, 0.7737);
  check(init::constant(0.5), 0.5, 0);
}

TEST_F(Layers, DenseTakesAnyRank) {
  const layers::DenseOptions options = {
      .kernel_initializer = initializers::constant(Tensor::of<float>({2}, {1, 10})),
      .bias_initializer = initializers::constant(0.5)};
  EXPECT_THAT(evaluate(layers::dense(counting({2}), 1, options)), near({10.5}));
  const Output sequences = input({kAny, 1, kAny, 2});
  const Output y = layers::dense(sequences, 1, options);
  EXPECT_EQ(y.shape(), Shape({kAny, 1, kAny, 1}));
  EXPECT_THAT(evaluate(y, {{sequences, Tensor::of<float>({1, 1, 2, 2}, {1, 2, 3, 4})}}),
              near({21.5, 43.5}));
  EXPECT_TRUE(evaluate(y, {{sequences, Tensor(DType::kFloat32, {0, 1, 5, 2})}}).empty());
}

TEST_F(Layers, AreNumberedAfreshInEachScope) {
  const Output x = input({kAny, 2});
  layers::dense(layers::dense(x, 2), 2, {.use_bias = false});
  for (int call = 0; call < 2; ++call) {
    const VariableScope scope(graph, "net", Reuse::kAuto);
    EXPECT_THROW(layers::dense(x, 0), InvalidArgumentError);
    layers::dense(layers::dense(x, 3, {.use_bias = false}), 4, {.use_bias = false});
  }
  EXPECT_THAT(names_of(graph.trainable_variables()),
              ElementsAre("dense/kernel", "dense/bias", "dense_1/kernel", "net/dense/kernel",
                          "net/dense_1/kernel"));
}

TEST_F(Layers, ThatFailLeaveNoVariable) {
  const Output images = input({1, 2, 2, 3});
  const Output unknown = input({4, kAny});
  const std::size_t nodes = graph.node_count();
  EXPECT_THROW(layers::conv2d(images, 4, 1, {.strides = 0}), InvalidArgumentError);
  EXPECT_THAT([&] { layers::dense(unknown, 3); }, throws<InvalidArgumentError>("[4, ?]"));
  EXPECT_THROW(layers::batch_normalization(images, {.training = 1.5}), InvalidArgumentError);
  EXPECT_THROW(layers::batch_normalization(images, {.axis = 4}), InvalidArgumentError);
  EXPECT_THROW(layers::dropout(images, 1), InvalidArgumentError);
  EXPECT_EQ(graph.node_count(), nodes);
  EXPECT_TRUE(graph.global_variables().empty());
}

TEST_F(Layers, ShareWeightsInAScratch) {
  const Output x = counting({1, 2});
  const VariableScope scope(graph, "net", Reuse::kAuto);
  const Output y = layers::dense(x, 3, {.name = "fc"});
  graph.finalize();
  Session session(graph);
  session.initialize();
  const Scratch scratch(graph);
  EXPECT_EQ(session.run(layers::dense(scratch(x), 3, {.name = "fc"})), session.run(y));
}

TEST_F(Layers, Conv2DTakesBothLayouts) {
  layers::Conv2DOptions options = {.kernel_initializer = initializers::ones(),
                                   .bias_initializer = initializers::ones()};
  EXPECT_THAT(evaluate(layers::conv2d(counting({1, 1, 3, 2}), 2, {1, 2}, options)),
              near({7, 7, 15, 15}));
  options.data_format = ops::DataFormat::kNCHW;
  EXPECT_THAT(evaluate(layers::conv2d(counting({1, 2, 1, 3}), 2, {1, 2}, options)),
              near({9, 13, 9, 13}));
}

// Two channels, with the values {0, 2} and {1, 3}: the variance is 1, or 2 with Bessel's
// correction.
void check_batch_norm(const Shape& shape, int axis, bool flag_is_tensor, bool training) {
  SCOPED_TRACE(shape.to_string() + (flag_is_tensor ? " fed " : " fixed ") +
               std::to_string(training));
  const Graph graph;
  const Output x = ops::constant(graph, Tensor::of<float>(shape, {0, 1, 2, 3}));
  const Output flag = ops::placeholder(graph, DType::kBool, {});
  const Output y = layers::batch_normalization(
      x, {.training = flag_is_tensor ? Operand(flag) : Operand(training),
          .axis = axis,
          .momentum = 0.75,
          .epsilon = 3,
          .beta_initializer = initializers::constant(10),
          .gamma_initializer = initializers::constant(4),
          .name = "bn"});
  EXPECT_THAT(names_of(graph.global_variables()),
              ElementsAre("bn/gamma", "bn/beta", "bn/moving_mean", "bn/moving_variance"));
  EXPECT_EQ(graph.trainable_variables().size(), 2U);

  Session session(graph);
  session.initialize();
  const Tensor result = session.run(y, {{flag, Tensor::scalar(training)}},
                                    graph.get_collection_ops(collections::kUpdateOps));
  const double variance = training && shape.rank() == 4 ? 1.25 : 1;
  EXPECT_THAT(numbers(result), training ? near({8, 8, 12, 12}) : near({10, 12, 14, 16}));
  EXPECT_THAT(numbers(session.read(graph.global_variables()[2])),
              training ? near({0.25, 0.5}) : near({0, 0}));
  EXPECT_THAT(numbers(session.read(graph.global_variables()[3])), near({variance, variance}));
}

TEST_F(Layers, BatchNormFollowsItsTrainingFlag) {
  for (const bool flag_is_tensor : {false, true}) {
    for (const bool training : {false, true}) {
      check_batch_norm({2, 2}, -1, flag_is_tensor, training);
      check_batch_norm({2, 2, 1}, 1, flag_is_tensor, training);
      check_batch_norm({1, 2, 1, 2}, -1, flag_is_tensor, training);
      check_batch_norm({2, 2, 1, 1}, 1, flag_is_tensor, training);
    }
  }
}

TEST_F(Layers, DropoutFollowsItsTrainingFlag) {
  const Output ones = ops::ones(graph, {1000});
  const Output flag = ops::placeholder(graph, DType::kBool, {});
  const Output fed = layers::dropout(ones, 0.75, {.training = flag, .seed = 1});
  const std::vector<double> dropped =
      evaluate(layers::dropout(ones, 0.75, {.training = true, .seed = 1}));
  EXPECT_THAT(dropped, testing::Each(testing::AnyOf(0, 4)));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(dropped, 0)), 750, 50);
  EXPECT_EQ(evaluate(fed, {{flag, Tensor::scalar(true)}}), dropped);
  EXPECT_THAT(evaluate(fed, {{flag, Tensor::scalar(false)}}), testing::Each(1));
  EXPECT_THAT(evaluate(layers::dropout(ones, 0.75)), testing::Each(1));
}

TEST_F(Layers, EmbeddingLooksRowsUp) {
  const Output rows = layers::embedding(
      ops::constant(graph, {{2}, {0}}), 3, 2,
      {.initializer = initializers::constant(Tensor::of<float>({6}, {0, 1, 2, 3, 4, 5}))});
  EXPECT_EQ(rows.shape(), Shape({2, 1, 2}));
  EXPECT_THAT(evaluate(rows), near({4, 5, 0, 1}));
  EXPECT_THAT(names_of(graph.trainable_variables()), ElementsAre("embedding/embeddings"));
}

TEST_F(Layers, FlattenKeepsTheBatch) {
  EXPECT_EQ(layers::flatten(input({kAny, 3, 4})).shape(), Shape({kAny, 12}));
  const Output x = input({kAny, kAny, 4});
  const Output flat = layers::flatten(x);
  EXPECT_EQ(Session(graph).run(flat, {{x, Tensor(DType::kFloat32, {0, 2, 4})}}).shape(),
            Shape({0, 8}));
}

}  // namespace
}  // namespace kiln::test
