// The outputs of nodes that Kiln cannot run, in files that do not define their ops.
#include "tests/io/tensorflow/import/text_model.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum DType;

// Of the node "n", which is the last of `nodes` or feeds only those after it.
std::vector<DType> output_dtypes(const std::string& nodes) {
  const Graph graph;
  std::vector<DType> dtypes;
  for (const Output& output : import_text(input("x") + nodes, graph).operation("n").outputs()) {
    dtypes.push_back(output.dtype());
  }
  return dtypes;
}

// What the function gives when the outputs of its node "n" are fed 1, 10, 100 and so on.
float fed_result(const std::vector<std::string>& nodes, const std::string& result) {
  const Graph graph;
  const Model model =
      import_text(input("x") + node("y", "f", {"x"}, "") + library(nodes, result), graph);
  Feeds feeds = {{model.tensor("x"), Tensor::scalar(0.0F)}};
  float value = 1;
  for (const Output& output : graph.get_operation_by_name("y/n").outputs()) {
    feeds.push_back({output, Tensor::scalar(value).converted(output.dtype())});
    value *= 10;
  }
  return Session(graph).run(model.tensor("y"), feeds).item<float>();
}

TEST(UnsupportedOutputs, AreAllThereWithoutConsumers) {
  EXPECT_THAT(output_dtypes(node("n", "XlaSvd", {"x"}, type("T", "DT_DOUBLE"))),
              ElementsAre(kFloat64, kFloat64, kFloat64));
  EXPECT_THAT(output_dtypes(node("n", "DecodeWav", {"x"}, "")), ElementsAre(kFloat32, kInt32));
  EXPECT_THAT(output_dtypes(node("n", "PrintV2", {"x"}, "")), IsEmpty());
}

TEST(UnsupportedOutputs, FollowTheDefaultsOfAttributes) {
  EXPECT_THAT(output_dtypes(node("n", "MaxPoolWithArgmax", {"x"})), ElementsAre(kFloat32, kInt64));
  EXPECT_THAT(output_dtypes(node("n", "DecodePng", {"x"}, "")), ElementsAre(kUInt8));
}

TEST(UnsupportedOutputs, MayBeLists) {
  const std::string attrs = attr("Nsparse", "i: 2") +
                            attr("sparse_types", "list { type: [DT_STRING, DT_FLOAT] }") +
                            attr("Tdense", "list { type: DT_FLOAT }");
  EXPECT_THAT(output_dtypes(node("n", "ParseExample", {"x"}, attrs)),
              ElementsAre(kInt64, kInt64, kString, kFloat32, kInt64, kInt64, kFloat32));
  EXPECT_ERROR(ResourceExhaustedError,
               output_dtypes(node("n", "ParseExample", {"x"}, attr("Nsparse", "i: 9000000000"))),
               "'n'", "limit");
}

TEST(UnsupportedOutputs, AreKnownForContribOps) {
  EXPECT_EQ(output_dtypes(node("n", "GRUBlockCell", {"x"})), std::vector<DType>(4, kFloat32));
  EXPECT_THAT(output_dtypes(node("n", "BipartiteMatch", {"x"}, "")), ElementsAre(kInt32, kInt32));
}

TEST(UnsupportedOutputs, AreKnownForARefusedNode) {
  EXPECT_THAT(output_dtypes(node("n", "Unique", {"x"}, type("T") + attr("novel", "i: 1"))),
              ElementsAre(kFloat32, kInt32));
}

TEST(UnsupportedOutputs, AreFoundByNameInAFunction) {
  const std::string svd = node("n", "XlaSvd", {"in"});
  EXPECT_EQ(fed_result({svd}, "n:v:0"), 100);
  EXPECT_EQ(fed_result({svd, node("d", "Sub", {"n:u:0", "n:s:0"})}, "d:z:0"), 9);
  EXPECT_ERROR(InvalidArgumentError, fed_result({svd}, "n:w:0"), "no output named 'w'");
  const std::string split = node("n", "SparseSplit", {"in"}, type("T") + attr("num_split", "i: 2"));
  EXPECT_EQ(fed_result({split}, "n:output_values:1"), 1000);
  EXPECT_EQ(fed_result({split, node("sum", "AddN", {"n:output_values"})}, "sum:sum:0"), 1100);
}

TEST(UnsupportedOutputs, OfAnUnknownOpFollowFromTheFile) {
  EXPECT_THAT(
      output_dtypes(node("n", "Mine", {"x"}, attr("Tout", "list { type: [DT_BOOL, DT_INT64] }"))),
      ElementsAre(kBool, kInt64));
  EXPECT_THAT(output_dtypes(node("n", "Mine", {"x"},
                                 type("T") + attr("_output_shapes", "list { shape {} shape {} }"))),
              ElementsAre(kFloat32, kFloat32));
  // The consumer is one that Kiln lacks too.
  EXPECT_THAT(output_dtypes(node("n", "Mine", {"x"}, "") +
                            node("dense", "SparseToDense", {"n", "n", "n:1", "n:1"},
                                 type("T") + type("Tindices", "DT_INT64"))),
              ElementsAre(kInt64, kFloat32));
}

std::vector<std::string> two_named_outputs() {
  return {node("n", "Mine", {"in"}), node("d", "Sub", {"n:a:0", "n:b:0"})};
}

TEST(UnsupportedOutputs, OfAnUnknownOpDifferIfTheirNamesDo) {
  EXPECT_EQ(fed_result(two_named_outputs(), "d:z:0"), -9);
}

TEST(UnsupportedOutputs, InAGuessedOrderAreNotGivenToACustomOp) {
  const Graph graph;
  register_op(graph,
              {.name = "Mine",
               .inputs = {CustomInput()},
               .shape_rule = [](const ShapeContext& c) { return std::vector(2, c.inputs[0]); },
               .kernel = [](KernelContext&) { FAIL(); }});
  const Model model = import_text(constant("x", "float_val: 1") + node("y", "f", {"x"}, "") +
                                      library(two_named_outputs(), "d:z:0"),
                                  graph);
  EXPECT_ERROR(UnimplementedError, Session(graph).run(model.tensor("y")), "Mine", "their order");
}

}  // namespace
}  // namespace kiln::test
