// Model::call(), and a signature's names in it and in an input map.
#include "tests/io/tensorflow/graphs.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

// The fixtures compute x w + b. For a row of ones that is [22, 36], and for zeros [10, 20].
class Calls : public FolderTest, public testing::WithParamInterface<const char*> {
 protected:
  Model import(const ImportOptions& options = {}) const {
    return import_model(graph, fixture(GetParam()), options);
  }
  Tensor run(const Model& model, const Output& fetch) const {
    Session session(graph);
    model.restore(session);
    return session.run(fetch);
  }
  static Tensor row(float first, float second) {
    return Tensor::of<float>({1, 2}, {first, second});
  }

  Graph graph;
  Output ones = ops::ones(graph, {1, 4});
  Output zeros = ops::zeros(graph, {1, 4});
};

TEST_P(Calls, ShareTheWeightsAndPassGradients) {
  const Model model = import({.prefix = "net"});
  const std::vector<Variable> variables = graph.global_variables();
  const Output first = model.call({{"features", ones}}, {"scores"})[0];
  const Output second = model.call({{"features", ones * 2}}, {"scores"}, {.name = "again"})[0];
  EXPECT_EQ(graph.global_variables(), variables);
  EXPECT_THAT(second.name(), testing::StartsWith("again/"));
  EXPECT_EQ(run(model, second - first), row(12, 16));
  const std::vector<Output> slopes = gradients(first + second, {ones, model.tensor("w")});
  EXPECT_EQ(run(model, ops::reduce_sum(slopes[0])).item<float>(), 3 * (12 + 16));
  EXPECT_EQ(run(model, slopes[1]), Tensor::full({4, 2}, 3.0F));
}

TEST_P(Calls, TakeTensorNamesToo) {
  const Model model = import();
  const Signature signature = model.signature();
  const Output y = model.call({{signature.input("features").name(), zeros}},
                              {signature.output("scores").name()})[0];
  EXPECT_EQ(run(model, y), row(10, 20));
}

TEST_P(Calls, WorkOnAModelWithAnInputMap) {
  const Model model = import({.input_map = {{"features", ones}}});
  EXPECT_EQ(run(model, model.signature().output("scores")), row(22, 36));
  EXPECT_EQ(run(model, model.call({{"features", zeros}}, {"scores"})[0]), row(10, 20));
}

TEST_P(Calls, WorkInALoopAndInAScratch) {
  const Model model = import();
  const Output sum = ops::while_loop(
      [](const ops::LoopValues& v) { return v[0] < 2; },
      [&](const ops::LoopValues& v) {
        const Output input = ones * ops::cast(v[0], DType::kFloat32);
        return ops::LoopValues{v[0] + 1, v[1] + model.call({{"features", input}}, {"scores"})[0]};
      },
      {0, ops::zeros(graph, {1, 2})})[1];
  graph.finalize();
  EXPECT_EQ(run(model, sum), row(32, 56));
  EXPECT_ERROR(GraphFinalizedError, model.call({{"features", ones}}, {"scores"}), line());
  const Scratch scratch(graph);
  EXPECT_EQ(run(model, model.call({{"features", scratch(zeros)}}, {"scores"})[0]), row(10, 20));
}

TEST_P(Calls, RefuseWhatDoesNotFitAndAddNothing) {
  const Model model = import();
  const Output integers = ops::cast(ones, DType::kInt32);
  const Output narrow = ops::ones(graph, {1, 3});
  const std::size_t nodes = graph.node_count();
  EXPECT_ERROR(NotFoundError, model.call({{"featurs", ones}}, {"scores"}),
               "Did you mean 'features'?");
  EXPECT_ERROR(NotFoundError, model.call({}, {"score"}), "Did you mean 'scores'?");
  EXPECT_ERROR(NotFoundError, model.call({}, {"scores"}, {.signature = "other"}),
               "serving_default");
  EXPECT_ERROR(NotFoundError, model.signature().input("feature"), "Did you mean 'features'?");
  EXPECT_ERROR(NotFoundError, import({.input_map = {{"feature", ones}}}),
               "Did you mean 'features'?");
  EXPECT_ERROR(InvalidArgumentError, model.call({{"features", integers}}, {"scores"}), "int32");
  EXPECT_ERROR(InvalidArgumentError, model.call({{"features", narrow}}, {"scores"}), "[1, 3]");
  EXPECT_EQ(graph.node_count(), nodes);
}

TEST_P(Calls, AreAdvisedInPlaceOfASecondImport) {
  std::string warning;
  graph.set_warning_handler([&](const std::string& text) { warning = text; });
  import();
  import();
  EXPECT_THAT(warning, testing::HasSubstr("Model::call"));
}

INSTANTIATE_TEST_SUITE_P(SavedModels, Calls, testing::Values("saved_model_1", "saved_model_2"));

TEST_F(Graphs, ACallSharesConstantsAndUnfedPlaceholdersButDrawsItsOwnNumbers) {
  const Graph source;
  const Output x = ops::placeholder(source, DType::kFloat32, {100'000}, {.name = "x"});
  const Output scale = ops::placeholder(source, DType::kFloat32, {}, {.name = "scale"});
  ops::multiply(x + Tensor::full({100'000}, 1.0F), scale, {.name = "y"});
  ops::add(x, ops::random_uniform(source, {100'000}), {.name = "noisy"});
  const Model model = import(exported_text(source));

  const Output twos = ops::ones_like(model.tensor("x")) * 2;
  const std::size_t bytes = graph().bytes();
  const std::vector<Output> first = model.call({{"x", twos}}, {"y", "noisy"});
  const std::vector<Output> second = model.call({{"x", twos}}, {"y", "noisy"});
  EXPECT_LT(graph().bytes() - bytes, 20'000);
  const std::vector<Tensor> values = Session(graph()).run(
      {second[0], first[1], second[1]}, {{model.tensor("scale"), Tensor::scalar(2.0F)},
                                         {model.tensor("x"), Tensor(DType::kFloat32, {100'000})}});
  EXPECT_EQ(values[0], Tensor::full({100'000}, 6.0F));
  EXPECT_NE(values[1], values[2]);
}

using FineTuning = FolderTest;

Path tuning_fixture(const Path& name) { return "io/model/fixtures/tuning" / name; }

// The model has a frozen layer, batch norm and dropout.
TEST_F(FineTuning, ThroughAFrozenModelTakesTheStepsOfKeras) {
  const NamedTensors expected = read_npz(tuning_fixture("expected.npz"));
  const Graph graph;
  const Model model = import_model(graph, tuning_fixture("sharpener"));
  const Model features = import_graph_def(graph, tuning_fixture("features"));
  const auto features_of = [&](const Output& images) {
    return features.call({{"images", images}}, {"output_0"})[0];
  };
  const Output x = ops::constant(graph, expected.at("x"));
  const Output y = model.call({{"images", x}}, {"output_0"}, {.signature = "training"})[0];
  const Output loss = ops::reduce_sum(
      ops::square(features_of(y) - features_of(ops::constant(graph, expected.at("target")))));
  train::SGD optimizer({.learning_rate = 0.001});
  const std::vector<train::VariableGradient> slopes = optimizer.compute_gradients(loss);
  const Operation update = optimizer.apply_gradients(slopes);
  std::vector<Output> fetches = {loss};
  std::vector<std::string> names = {"loss"};
  for (const train::VariableGradient& slope : slopes) {
    fetches.push_back(slope.gradient);
    // Keras gives a weight's node a suffix, since a copy for its saver has taken the name.
    const std::string node = slope.variable.op().name();
    names.push_back(node.substr(0, node.rfind('_')));
  }
  ASSERT_THAT(names, testing::UnorderedElementsAre("loss", "body/kernel", "norm/gamma", "norm/beta",
                                                   "head/kernel", "head/bias"));
  Session session(graph);
  model.restore(session);
  features.restore(session);
  for (const char* step : {"0/", "1/"}) {
    const std::vector<Tensor> results = session.run(fetches, {}, {update});
    for (std::size_t i = 0; i < names.size(); ++i) {
      SCOPED_TRACE(step + names[i]);
      expect_near(results[i], expected.at(step + names[i]));
    }
  }

  // The checkpoint fits the original model, though the graph has a second one.
  Saver(graph).save(session, at("checkpoint"));
  EXPECT_TRUE(read_whole_checkpoint(at("checkpoint")).contains("_CHECKPOINTABLE_OBJECT_GRAPH"));
  export_saved_model(session, at("tuned"), {{"serving_default", model.signature()}});
  for (const Path& folder : {at("tuned"), tuning_fixture("sharpener")}) {
    const Graph again;
    const Model tuned = import_model(again, folder);
    Session serving(again);
    tuned.saver().restore(serving, folder == at("tuned") ? *tuned.checkpoint() : at("checkpoint"));
    const Signature call = tuned.signature();
    expect_near(serving.run(call.output("output_0"), {{call.input("images"), expected.at("x")}}),
                expected.at("tuned"));
  }
}

TEST_F(FineTuning, UpdatesTheStateOnceForEachOfTwoOrderedCalls) {
  const Graph graph;
  const Model model = import_model(graph, tuning_fixture("sharpener"));
  const Output x = ops::constant(graph, read_npz(tuning_fixture("expected.npz")).at("x"));
  const auto train_on_x = [&] {
    return model.call({{"images", x}}, {"output_0"}, {.signature = "training"})[0];
  };
  const Output first = train_on_x();
  const Output second = [&] {
    const ControlDependencies after(graph, {first});
    return train_on_x();
  }();
  const Operation update = train::SGD({.learning_rate = 0.0}).minimize(first * second);
  const auto state_after = [&](const std::vector<Operation>& runs) {
    Session session(graph);
    model.restore(session);
    for (const Operation& target : runs) session.run(target);
    return session.run(model.signature().output("output_0"),
                       {{model.signature().input("images"), session.run(x)}});
  };
  expect_near(state_after({update}), state_after({first, first}));

  Session session(graph);
  model.restore(session);
  const std::vector<Tensor> dropped = session.run({first, second});
  EXPECT_NE(dropped[0], dropped[1]);
}

// TensorFlow 2.19 updates the statistics for such a gradient too, though it needs no result.
TEST_F(FineTuning, UpdatesTheStateForTheGradientOfALinearLoss) {
  const Graph graph;
  const Model model = import_model(graph, tuning_fixture("sharpener"));
  const Tensor x = read_npz(tuning_fixture("expected.npz")).at("x");
  const Output y =
      model.call({{"images", ops::constant(graph, x)}}, {"output_0"}, {.signature = "training"})[0];
  const auto served_after = [&](const Operation& target) {
    Session session(graph);
    model.restore(session);
    session.run(target);
    const Signature serve = model.signature();
    return session.run(serve.output("output_0"), {{serve.input("images"), x}});
  };
  const Tensor updated = served_after(y);
  EXPECT_NE(updated, served_after(ops::no_op(graph)));
  for (const Output& gradient : gradients(ops::reduce_sum(y), graph.trainable_variables())) {
    if (gradient) expect_near(served_after(gradient), updated);
  }
}

TEST_F(FineTuning, GetsTheTraceForTrainingOnlyIfItAsks) {
  using testing::ElementsAre;
  const auto signatures_of = [](const char* name, const ImportOptions& options) {
    const Graph graph;
    return import_model(graph, tuning_fixture(name), options).signature_names();
  };
  const ImportOptions asking = {.add_training_signature = true};
  EXPECT_THAT(signatures_of("counter", {}), ElementsAre("serving_default"));
  EXPECT_THAT(signatures_of("counter", asking), ElementsAre("serving_default", "training"));
  EXPECT_EQ(signatures_of("sharpener", asking), signatures_of("sharpener", {}));
  EXPECT_EQ(signatures_of("features", asking), signatures_of("features", {}));

  const Graph graph;
  const Model model = import_model(graph, tuning_fixture("counter"), asking);
  const Output ten = ops::constant(graph, 10.0F);
  const Output trained = model.call({{"x", ten}}, {"output_0"}, {.signature = "training"})[0];
  const Output served = model.call({{"x", ten}}, {"output_0"})[0];
  Session session(graph);
  model.restore(session);
  EXPECT_EQ(session.run(trained).item<float>(), 11);
  EXPECT_EQ(session.run(trained).item<float>(), 12);
  EXPECT_EQ(session.run(served).item<float>(), 12);
}

}  // namespace
}  // namespace kiln::test
