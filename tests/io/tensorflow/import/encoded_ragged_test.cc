// Ragged tensors that a file passes through array ops and tensor lists as variants.
#include "tests/io/tensorflow/import/text_model.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using EncodedRagged = FolderTest;

// Copies the second row of a ragged tensor into a new list, as one step of map_fn does.
std::string copy_second_row() {
  const std::string of_variants = type("element_dtype", "DT_VARIANT");
  const std::string of_new_list = of_variants + type("shape_type", "DT_INT32");
  return input("splits", "DT_INT64") + input("values") +
         constant("zero", "int_val: 0", "DT_INT32") + constant("one", "int_val: 1", "DT_INT32") +
         constant("any", "int_val: -1", "DT_INT32") +
         node("rows", "RaggedTensorToVariant", {"splits", "values"},
              attr("RAGGED_RANK", "i: 1") + type("Tvalues") + attr("batched_input", "b: true")) +
         node("same", "Identity", {"rows"}, type("T", "DT_VARIANT")) +
         node("count", "Size", {"same"}, type("T", "DT_VARIANT")) +
         node("list", "TensorListFromTensor", {"same", "any"}, of_new_list) +
         node("row", "TensorListGetItem", {"list", "one", "any"}, of_variants) +
         node("empty", "TensorListReserve", {"any", "one"}, of_new_list) +
         node("filled", "TensorListSetItem", {"empty", "zero", "row"}, of_variants) +
         node("stacked", "TensorListStack", {"filled", "any"}, of_variants) +
         node("copy", "RaggedTensorFromVariant", {"stacked"},
              attr("input_ragged_rank", "i: -1") + attr("output_ragged_rank", "i: 1") +
                  type("Tvalues"));
}

void expect_second_row(const Graph& graph, const Model& model) {
  const std::vector<Tensor> results =
      Session(graph).run({model.tensor("copy:0"), model.tensor("copy:1"), model.tensor("count")},
                         {{model.tensor("splits"), Tensor::of<std::int64_t>({3}, {0, 1, 3})},
                          {model.tensor("values"), Tensor::of<float>({3}, {5, 6, 7})}});
  EXPECT_THAT(results[0].values<std::int64_t>(), ElementsAre(0, 2));
  EXPECT_THAT(results[1].values<float>(), ElementsAre(6, 7));
  EXPECT_EQ(results[2].item<std::int32_t>(), 2);
}

TEST_F(EncodedRagged, TravelsThroughLists) {
  const Graph graph;
  expect_second_row(graph, import_text(copy_second_row(), graph));
}

TEST_F(EncodedRagged, IsAVariantAgainInAnExport) {
  const Graph graph;
  import_text(copy_second_row(), graph);
  const Path file = at("graph.pbtxt");
  export_graph_def(graph, file, {.as_text = true});
  EXPECT_THAT(bytes_in(file), testing::Not(testing::HasSubstr("DT_STRING")));
  const Graph again;
  expect_second_row(again, import_model(again, file));
}

}  // namespace
}  // namespace kiln::test
