// Layer norm, attention, recurrent layers, and depthwise and transposed convolutions.
// make_keras_fixture.py has Keras's side.
#include <limits>

#include "tests/ops/train/helpers.h"
#include "tests/support/allocations.h"

namespace kiln::test {
namespace {

using layers::Direction;
using Tensors = std::vector<Output>;
using NamedShapes = std::vector<std::pair<std::string, Shape>>;
using LayerCall = std::function<Tensors(const Tensors& inputs)>;

constexpr auto kSame = ops::Padding::kSame;

// Compares the results, and the gradients for the inputs and the variables, with Keras's. Each
// variable's value follows from its name, so the names must be Keras's too.
void expect_as_in_keras(const std::string& problem, const NamedShapes& shapes,
                        const LayerCall& call, const std::vector<int>& open_axes = {0}) {
  SCOPED_TRACE(problem);
  NamedNumbers expected = fixture("keras.txt", problem);
  const Graph graph;
  Tensors inputs;
  std::vector<Tensor> values;
  std::vector<std::string> names;
  for (auto [name, shape] : shapes) {
    names.push_back(name);
    values.push_back(wave(name, shape));
    for (const int axis : open_axes) {
      if (axis + 1 < shape.rank()) shape.set(axis, kAny);
    }
    inputs.push_back(ops::placeholder(graph, DType::kFloat32, shape));
  }
  const Tensors results = call(inputs);

  Session session(graph, {.threads = 1});
  Tensors sources = inputs;
  for (const Variable& variable : graph.trainable_variables()) {
    names.push_back(variable.op().name());
    sources.push_back(variable);
    session.write(variable, wave(names.back(), variable.shape()));
  }
  Tensors weights;
  for (std::size_t i = 0; i < results.size(); ++i) {
    names.push_back("result" + std::to_string(i));
    const std::vector<double>& sizes = expected[names.back() + ":shape"];
    const Shape shape(std::vector<std::int64_t>(sizes.begin(), sizes.end()));
    EXPECT_EQ(results[i].shape()[-1], shape[-1]) << "The next layer needs to know it.";
    weights.push_back(ops::constant(graph, wave(names.back(), shape)));
  }
  Tensors fetches = gradients(results, sources, {.grad_ys = weights});
  fetches.insert(fetches.end(), results.begin(), results.end());
  graph.finalize();

  Step step = session.prepare({.feeds = inputs, .fetches = fetches});
  ASSERT_EQ(2 * names.size(), expected.size());
  {
    const std::vector<Tensor>& found = step(values);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Shape shape = found[i].shape();
      EXPECT_EQ(std::vector<double>(shape.begin(), shape.end()), expected[names[i] + ":shape"]);
      EXPECT_THAT(numbers(found[i]), near(expected[names[i]], 2e-5)) << names[i];
    }
  }
  for (int warm_up = 0; warm_up < 2; ++warm_up) step(values);
  const AllocationCounter allocations;
  step(values);
  EXPECT_EQ(allocations.count(), 0);
}

Output waves(const Graph& graph, const Shape& shape) {
  return ops::constant(graph, wave("x", shape));
}

TEST(LayerNormalization, MatchesKeras) {
  expect_as_in_keras("norm", {{"x", {2, 3, 4}}},
                     [](const Tensors& x) { return Tensors{layers::layer_normalization(x[0])}; });
  expect_as_in_keras("norm_axes", {{"x", {1, 3, 4, 2}}}, [](const Tensors& x) {
    return Tensors{
        layers::layer_normalization(x[0], {.axes = {-1, 1}, .epsilon = 0.1, .center = false})};
  });
}

TEST(LayerNormalization, DoesNotOverflowInFloat16) {
  const Graph graph;
  const Output x = ops::constant(graph, {-1000, 1000}, {.dtype = DType::kFloat16});
  const Output y = layers::layer_normalization(x);
  EXPECT_EQ(y.dtype(), DType::kFloat16);
  EXPECT_THAT(evaluate(y), near({-1, 1}));
}

TEST(Convolutions, MatchKeras) {
  const auto expect = [](const char* problem, const std::function<Output(const Output&)>& layer) {
    expect_as_in_keras(problem, {{"x", {1, 3, 4, 2}}},
                       [&](const Tensors& x) { return Tensors{layer(x[0])}; }, {0, 1});
  };
  expect("depthwise", [](const Output& x) {
    return layers::depthwise_conv2d(x, {2, 3},
                                    {.strides = 2, .padding = kSame, .depth_multiplier = 2});
  });
  expect("depthwise_dilated",
         [](const Output& x) { return layers::depthwise_conv2d(x, 2, {.dilations = 2}); });
  expect("transposed",
         [](const Output& x) { return layers::conv2d_transpose(x, 3, {3, 1}, {.strides = 2}); });
  expect("transposed_dilated",
         [](const Output& x) { return layers::conv2d_transpose(x, 1, 2, {.dilations = 2}); });
  expect("transposed_same", [](const Output& x) {
    const Output y = layers::conv2d_transpose(
        ops::transpose(x, {0, 3, 1, 2}), 1, 3,
        {.strides = {2, 1}, .padding = kSame, .data_format = ops::DataFormat::kNCHW});
    return ops::transpose(y, {0, 2, 3, 1});
  });
}

TEST(Attention, MatchesKeras) {
  const NamedShapes sequence = {{"x", {2, 3, 4}}};
  expect_as_in_keras(
      "self_attention", sequence,
      [](const Tensors& x) {
        return Tensors{layers::multi_head_attention(x[0], x[0], 2, 3, {.use_causal_mask = true})};
      },
      {0, 1});
  expect_as_in_keras("padded_attention", sequence, [](const Tensors& x) {
    const Output mask = ops::sequence_mask(ops::constant(x[0].graph(), {{3}, {2}}), 3);
    return Tensors{layers::multi_head_attention(
        x[0], x[0], 2, 2, {.attention_mask = mask, .use_causal_mask = true, .use_bias = false})};
  });
  const NamedShapes cross = {{"query", {2, 2, 4}}, {"key", {2, 3, 2}}, {"value", {2, 3, 3}}};
  expect_as_in_keras("cross_attention", cross,
                     [](const Tensors& x) {
                       const Output mask =
                           ops::constant(x[0].graph(),
                                         {{{1, 0, 1}, {0, 0, 0}}, {{0, 1, 1}, {1, 1, 1}}}) > 0;
                       return Tensors{layers::multi_head_attention(
                           x[0], x[2], 2, 3,
                           {.key = x[1], .value_dim = 2, .output_dim = 5, .attention_mask = mask})};
                     },
                     {0, 1});
}

TEST(Attention, IgnoresWhateverThePaddingHolds) {
  const Graph graph;
  graph.set_random_seed(1);
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, kAny, 1});
  const Output is_real = ops::sequence_mask({2}, ops::size_along(x, 1));
  const Output mask = ops::logical_and(ops::expand_dims(is_real, 1), ops::expand_dims(is_real, 2));
  const auto feeds = [&](const std::vector<float>& steps) {
    return Feeds{{x, Tensor::of<float>({1, std::ssize(steps), 1}, steps)}};
  };
  using Limits = std::numeric_limits<float>;
  const Feeds padded = feeds({1, 2, Limits::quiet_NaN(), Limits::infinity()});
  for (const Output& key : {Output(), -x}) {
    const Output y = layers::multi_head_attention(
        x, x, 2, 2, {.key = key, .attention_mask = mask})[{kAll, Slice(0, 2)}];
    Tensors results = {y};
    for (const auto& item : train::SGD().compute_gradients(y)) results.push_back(item.gradient);
    for (const Output& result : results) {
      EXPECT_THAT(evaluate(result, padded), near(evaluate(result, feeds({1, 2})))) << result;
    }
  }
}

TEST(Attention, DropsItsWeightsOnlyInTraining) {
  const Graph graph;
  const Output training = ops::placeholder(graph, DType::kBool, {});
  // Each of the 64 queries has one value, so its one weight is either dropped or doubled.
  const Output y =
      layers::multi_head_attention(ops::ones(graph, {1, 64, 1}), ops::ones(graph, {1, 1, 1}), 1, 1,
                                   {.dropout = 0.5,
                                    .training = training,
                                    .seed = 1,
                                    .kernel_initializer = initializers::ones()});
  EXPECT_THAT(evaluate(y, {{training, Tensor::scalar(false)}}), testing::Each(1));
  EXPECT_THAT(evaluate(y, {{training, Tensor::scalar(true)}}),
              testing::AllOf(testing::Each(testing::AnyOf(0, 2)), testing::Contains(0),
                             testing::Contains(2)));
}

TEST(Attention, DrawsKernelsByTheFansOfTheWholeProjection) {
  const Graph graph;
  graph.set_random_seed(1);
  const Output x = waves(graph, {1, 2, 32});
  layers::multi_head_attention(x, x, 4, 16);
  for (const Variable& variable : graph.trainable_variables()) {
    const double limit = variable.shape().rank() == 3 ? std::sqrt(6.0 / (32 + 64)) : 0;
    EXPECT_NEAR(std::ranges::max(evaluate(variable)), limit, 0.005) << variable;
  }
}

using RecurrentLayer = decltype(&layers::lstm);

void expect_recurrent_as_in_keras(const std::string& kind, RecurrentLayer layer, int state_size) {
  const auto expect = [&](const std::string& suffix, int states, bool has_lengths,
                          layers::RecurrentOptions options) {
    NamedShapes shapes = {{"x", {3, 4, 3}}};
    for (int i = 0; i < states; ++i) shapes.push_back({"state" + std::to_string(i), {3, 2}});
    const auto in_its_order = [&](const Output& x) {
      return options.time_major ? ops::transpose(x, {1, 0, 2}) : x;
    };
    expect_as_in_keras(kind + suffix, shapes,
                       [&](const Tensors& x) {
                         if (has_lengths) options.lengths = ops::constant(x[0].graph(), {4, 0, 2});
                         options.initial_state.assign(x.begin() + 1, x.end());
                         layers::RecurrentResult result =
                             layer(in_its_order(x[0]), 2, options, Location::here());
                         result.state.insert(result.state.begin(), in_its_order(result.outputs));
                         return result.state;
                       },
                       {0, 1});
  };
  expect("", 0, false, {});
  expect("_no_bias", 0, true, {.time_major = true, .use_bias = false});
  expect("_backward", state_size, true, {.direction = Direction::kBackward});
  expect("_both", 2 * state_size, true, {.direction = Direction::kBoth});
}

TEST(Recurrent, LstmMatchesKeras) { expect_recurrent_as_in_keras("lstm", layers::lstm, 2); }

TEST(Recurrent, GruMatchesKeras) { expect_recurrent_as_in_keras("gru", layers::gru, 1); }

TEST(Recurrent, HasTheSameGraphForAnyLength) {
  const auto build = [](std::int64_t steps) {
    const Graph graph;
    const Output x = ops::placeholder(graph, DType::kFloat32, {2, steps, 3});
    const Output y = layers::lstm(x, 4, {.recurrent_initializer = initializers::ones()}).outputs;
    EXPECT_EQ(y.shape(), Shape({2, steps, 4}));
    gradients(y, graph.trainable_variables());
    return graph.node_count();
  };
  EXPECT_EQ(build(5), build(5000));
}

TEST(Recurrent, IgnoresWhateverThePaddingHolds) {
  const Graph graph;
  graph.set_random_seed(1);
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, kAny, 1});
  const Output lengths = ops::placeholder(graph, DType::kInt64, {kAny});
  const auto result = layers::lstm(x, 2, {.lengths = lengths, .direction = Direction::kBoth});
  const auto feeds = [&](const std::vector<float>& steps, const std::vector<std::int64_t>& counts) {
    return Feeds{{x, Tensor::of<float>({1, std::ssize(steps), 1}, steps)},
                 {lengths, Tensor::of<std::int64_t>({std::ssize(counts)}, counts)}};
  };
  const Output gradient = gradients(result.last, {graph.trainable_variables()[0]})[0];
  const Output ends =
      ops::concat({result.outputs[{0, 1, Slice(0, 2)}], result.outputs[{0, 0, Slice(2, 4)}]}, 0);
  const Feeds padded = feeds({1, 2, std::numeric_limits<float>::quiet_NaN()}, {2});
  EXPECT_THAT(evaluate(result.last, padded), near(evaluate(ends, feeds({1, 2}, {2}))));
  EXPECT_THAT(evaluate(gradient, padded), near(evaluate(gradient, feeds({1, 2}, {2}))));
  EXPECT_THAT(evaluate(result.last, feeds({}, {0})), near({0, 0, 0, 0}));
  EXPECT_THAT(evaluate(result.outputs, feeds({}, {0})), testing::IsEmpty());
  for (const std::vector<std::int64_t>& bad : {std::vector<std::int64_t>{3}, {-1}}) {
    EXPECT_THAT([&] { evaluate(result.last, feeds({1, 2}, bad)); },
                throws<InvalidArgumentError>("layer 'bidirectional' needs one length for each"));
  }
}

TEST(Recurrent, RefusesLengthsAndStatesOfAnotherBatchInARun) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 2, 1});
  const Output lengths = ops::placeholder(graph, DType::kInt32, {kAny});
  const Output state = ops::zeros(graph, {1, 2});
  const Output with_lengths = layers::gru(x, 2, {.lengths = lengths}).last;
  const Output with_state = layers::gru(x, 2, {.initial_state = {state}}).last;
  const Feeds one = {{x, wave("x", {1, 2, 1})}, {lengths, rows_of({1})}};
  const Feeds three = {{x, wave("x", {3, 2, 1})}, {lengths, rows_of({1})}};
  for (const Output& last : {with_lengths, with_state}) {
    EXPECT_EQ(evaluate(last, one).size(), 2U);
    EXPECT_THAT([&] { evaluate(last, three); }, throws<InvalidArgumentError>("node 'gru"));
  }
}

TEST(Recurrent, MakesItsVariablesFromInsideALoop) {
  const Graph graph;
  graph.set_random_seed(1);
  const auto encode = [](const Output& x) {
    const VariableScope scope(x.graph(), "encoder", Reuse::kAuto);
    return layers::lstm(x, 2).last;
  };
  const Output documents = waves(graph, {2, 1, 3, 2});
  const Output in_loop = ops::map_fn(encode, documents);
  const Output in_batch = encode(ops::reshape(documents, {2, 3, 2}));
  EXPECT_THAT(evaluate(in_loop), near(evaluate(in_batch)));
  const Variable kernel = graph.trainable_variables()[1];
  EXPECT_THAT(evaluate(gradients(in_loop, {kernel})[0]),
              near(evaluate(gradients(in_batch, {kernel})[0])));
}

// The largest difference of `matrix` times its transpose from `square` times the identity.
double distance_from_orthogonal(const Output& matrix, double square) {
  const bool tall = matrix.shape()[0] > matrix.shape()[1];
  const Output gram = ops::matmul(matrix, matrix, {.transpose_a = tall, .transpose_b = !tall});
  return evaluate(
      ops::reduce_max(ops::abs(gram - (ops::eye(matrix.graph(), gram.shape()[0]) * square))))[0];
}

TEST(Recurrent, StartsWithOrthogonalWeightsAndAnOpenForgetGate) {
  const Graph graph;
  graph.set_random_seed(1);
  layers::lstm(waves(graph, {1, 1, 1}), 2);
  const std::vector<Variable> variables = graph.trainable_variables();
  EXPECT_LT(distance_from_orthogonal(variables[1], 1), 1e-6);
  EXPECT_THAT(evaluate(variables[2]), near({0, 0, 1, 1, 0, 0, 0, 0}));
}

TEST(Orthogonal, HasOrthonormalRowsOrColumns) {
  const Graph graph;
  const Initializer draw = initializers::orthogonal({.gain = 2, .seed = 1});
  for (const Shape& shape : {Shape{1, 1}, Shape{200, 200}, Shape{3, 40}, Shape{2, 5, 4}}) {
    const Output matrix = ops::reshape(draw(graph, shape, DType::kFloat32), {-1, shape[-1]});
    EXPECT_LT(distance_from_orthogonal(matrix, 4), 1e-5) << shape;
  }
  EXPECT_THAT([&] { draw(graph, {3}, DType::kFloat32); }, throws<InvalidArgumentError>("two axes"));
}

TEST(KerasLayers, AreNumberedAndShared) {
  const Graph graph;
  const Output x = waves(graph, {1, 2, 2});
  const auto model = [&] {
    const Output y = layers::layer_normalization(x, {.scale = false});
    const Output z = layers::gru(layers::layer_normalization(y), 2).outputs;
    layers::multi_head_attention(z, layers::gru(z, 2).outputs, 1, 1, {.use_bias = false});
  };
  model();
  const std::vector<std::string> names = names_of(graph.global_variables());
  EXPECT_THAT(names,
              testing::IsSupersetOf({"layer_normalization/beta", "layer_normalization_1/beta",
                                     "gru/gru_cell/bias", "gru_1/gru_cell/bias"}));
  for (int call = 0; call < 2; ++call) {
    const VariableScope scope(graph, "shared", Reuse::kAuto);
    model();
  }
  EXPECT_EQ(graph.global_variables().size(), 2 * names.size());
}

TEST(KerasLayers, RefuseBadInputAndAddNothing) {
  const Graph graph;
  const Output x = waves(graph, {2, 3, 4});
  const Output other = waves(graph, {2, 5, 4});
  const Output image = waves(graph, {1, 2, 2, 1});
  const Output mask = ops::placeholder(graph, DType::kBool, {2, 3});
  const Output lengths = ops::constant(graph, {1, 2, 3});
  const std::size_t nodes = graph.node_count();
  const auto refused = [&](const char* text, const std::function<void()>& call) {
    EXPECT_THAT(call, throws<InvalidArgumentError>(text));
    EXPECT_THAT(call, throws<InvalidArgumentError>("keras_layers_test.cc"));
    EXPECT_EQ(graph.node_count(), nodes) << text;
  };
  using layers::multi_head_attention;
  refused("axis twice", [&] { layers::layer_normalization(x, {.axes = {2, -1}}); });
  refused("axis 3", [&] { layers::layer_normalization(x, {.axes = {3}}); });
  refused("epsilon", [&] { layers::layer_normalization(x, {.epsilon = -1}); });
  refused("rank 4", [&] { layers::conv2d_transpose(x, 1, 1); });
  refused("strides", [&] { layers::conv2d_transpose(image, 1, 1, {.strides = 0}); });
  refused("depth_multiplier", [&] { layers::depthwise_conv2d(image, 1, {.depth_multiplier = 0}); });
  refused("num_heads is 0", [&] { multi_head_attention(x, x, 0, 1); });
  refused("a key for each value", [&] { multi_head_attention(x, x, 1, 1, {.key = other}); });
  refused("mask of bools", [&] { multi_head_attention(x, x, 1, 1, {.attention_mask = x}); });
  refused("does not fit", [&] { multi_head_attention(x, x, 1, 1, {.attention_mask = mask}); });
  refused("[0, 1)", [&] { multi_head_attention(x, x, 1, 1, {.dropout = 1}); });
  refused("rank 3", [&] { layers::lstm(image, 1); });
  refused("units", [&] { layers::gru(x, 0); });
  refused("length for each", [&] { layers::gru(x, 1, {.lengths = lengths}); });
  refused("2 tensors, not 1", [&] { layers::lstm(x, 1, {.initial_state = {x}}); });
  refused("[2, 1]", [&] { layers::gru(x, 1, {.initial_state = {x}}); });
}

}  // namespace
}  // namespace kiln::test
