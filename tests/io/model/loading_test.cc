// Reading large weights straight into place, and adding to a graph piece by piece.
#include "io/files/wire_format.h"
#include "tests/io/counting.h"
#include "tests/io/graph_text.h"
#include "tests/io/tensorflow/graphs.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

class LargeWeights : public FolderTest {
 protected:
  // Writes y = first, first + 1, ... in each kind of file.
  void write_models(float first) const {
    const Graph graph;
    const Output y = ops::identity(ops::constant(graph, weight(first)), {.name = "y"});
    ops::constant(graph, Tensor::full<std::string_view>({20'000}, "glaze"), {.name = "words"});
    export_graph_def(graph, at("model.pb"));
    export_meta_graph(graph, at("model.meta"));
    export_saved_model(Session(graph), at("saved"), {{"s", {.inputs = {}, .outputs = {{"y", y}}}}},
                       {.tags = {std::to_string(static_cast<int>(first))}});
  }
  static Tensor weight(float first) { return counting<float>({1000, 2000}, first); }
  static Tensor y_of(const Path& path, const ImportOptions& options = {}) {
    const Graph graph;
    return Session(graph, {.on_growth = OnGrowth::kAllow})
        .run(import_model(graph, path, options).tensor("y"));
  }
};

TEST_F(LargeWeights, AreAllocatedOnce) {
  write_models(0);
  const Tensor want = weight(0);
  for (const char* name : {"model.pb", "model.meta", "saved"}) {
    const Graph graph;
    const AllocationCounter allocations;
    const Model model = import_model(graph, at(name));
    EXPECT_LT(allocations.bytes(), want.byte_size() * 2) << name;
    EXPECT_EQ(Session(graph).run(model.tensor("y")), want) << name;
  }
}

TEST_F(LargeWeights, ComeFromTheGraphWithTheTags) {
  std::string both;  // Protobuf merges messages that follow one another.
  for (const float first : {1.0F, 2.0F}) {
    write_models(first);
    both += bytes_in(at("saved/saved_model.pb"));
  }
  put(at("saved/saved_model.pb"), both);
  EXPECT_EQ(y_of(at("saved"), {.tags = {"1"}}), weight(1));
  EXPECT_EQ(y_of(at("saved"), {.tags = {"2"}}), weight(2));
}

TEST_F(LargeWeights, ThatAreDamagedAreReported) {
  write_models(0);
  std::string bytes = bytes_in(at("model.pb"));
  EXPECT_ERROR(DataLossError, y_of(put(at("cut.pb"), bytes.substr(0, 1'000'000))), "cut.pb");
  std::string size;
  io::append_varint(size, 2000);
  ++bytes[bytes.find(size)];
  EXPECT_ERROR(DataLossError, y_of(put(at("wrong.pb"), bytes)), "'Const'", "[1000, 2001]");
}

TEST_F(LargeWeights, TellOneTrainingFromAnother) {
  const Graph graph;
  int warnings = 0;
  graph.set_warning_handler([&](const std::string&) { ++warnings; });
  for (const float first : {1.0F, 2.0F, 2.0F}) {
    EXPECT_EQ(warnings, 0);
    write_models(first);
    import_model(graph, at("model.pb"));
  }
  EXPECT_EQ(warnings, 1);
  graph.finalize();
  EXPECT_ERROR(GraphFinalizedError, import_model(graph, at("model.pb")), "Import it once");
}

class Pieces : public testing::Test {
 protected:
  void extend(const std::string& text, const std::map<std::string, Location>& lines = {}) const {
    extend_graph(graph, std::as_bytes(std::span(text)), lines, {"caller.py", 1});
  }

  Graph graph;
};

TEST_F(Pieces, TakeInputsFromTheGraphAndKeepTheirLines) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {}, {.name = "x"});
  extend(node("minus", "Neg", {"x"}));
  const Graph::Mark mark = graph.mark();
  {
    const std::string path = "scripts/train.py";
    extend(node("y", "Mul", {"minus:0", "root", "^x"}) +
               node("root", "CheckNumerics", {"minus"},
                    attr("T", "type: DT_FLOAT") + attr("message", "s: 'bad'")),
           {{"y", {path.c_str(), 7}}, {"root", {path.c_str(), 7}}});
  }
  const GrowthReport growth = graph.growth_since(mark);
  ASSERT_EQ(growth.sites.size(), 1);
  EXPECT_EQ(growth.sites[0].file, "scripts/train.py");
  EXPECT_EQ(graph.get_operation_by_name("minus").location().to_string(), "caller.py:1");
  Session session(graph);
  const Output y = graph.get_tensor_by_name("y");
  EXPECT_EQ(session.run(y, {{x, Tensor::scalar(3.0F)}}).item<float>(), 9);
  EXPECT_ERROR(InvalidArgumentError, session.run(y, {{x, Tensor::scalar(NAN)}}), "train.py:7");
}

TEST_F(Pieces, ThatLeakGetACureAndNoNativeCallers) {
  std::vector<std::string> warnings;
  graph.set_warning_handler([&](const std::string& text) { warnings.push_back(text); });
  const std::string floats = attr("dtype", "type: DT_FLOAT");
  const std::string data =
      floats + attr("value", "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 999 } } }");
  extend(node("w", "VariableV2", {}, floats + attr("shape", "shape { dim { size: 999 } }")));
  const Output idle = ops::constant(graph, 0);
  Session session(graph);
  for (int i = 0; i < 10; ++i) {
    const std::string n = std::to_string(i);
    const std::string text = node("a" + n, "Const", {}, data) + node("b" + n, "Const", {}, data) +
                             node("c" + n, "Assign", {"w", "b" + n});
    // The call is from C++, but the nodes are not.
    extend_graph(
        graph, std::as_bytes(std::span(text)),
        {{"a" + n, {"train.py", 7}}, {"b" + n, {"train.py", 8}}, {"c" + n, {"train.py", 8}}});
    session.run(idle);
  }
  using testing::ContainsRegex;
  EXPECT_THAT(warnings, testing::UnorderedElementsAre(ContainsRegex("train.py:7.*fetched from"),
                                                      ContainsRegex("train.py:8.*one assignment")));
  EXPECT_THAT(warnings, testing::Each(testing::Not(ContainsRegex("called from|-g|::"))));
}

TEST_F(Pieces, BringTheirVariablesIntoCheckpoints) {
  extend(node("w", "VariableV2", {}, attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}")));
  EXPECT_THAT(Saver(graph).variables(),
              testing::ElementsAre(Variable(graph.get_tensor_by_name("w"))));
}

TEST_F(Pieces, ThatDoNotFitAddNothing) {
  extend(placeholder("input"));
  extend("");
  EXPECT_ERROR(AlreadyExistsError, extend(placeholder("a") + placeholder("input")), "'input'");
  EXPECT_ERROR(NotFoundError, extend(node("a", "Neg", {"inpt"})), "Did you mean 'input'?");
  EXPECT_ERROR(NotFoundError, extend(node("a", "Neg", {"input:1"})), "'input:1'");
  graph.finalize();
  EXPECT_ERROR(GraphFinalizedError, extend(placeholder("a")), "caller.py:1 tried to add");
  EXPECT_EQ(graph.node_count(), 1);
}

}  // namespace
}  // namespace kiln::test
