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

}  // namespace
}  // namespace kiln::test
