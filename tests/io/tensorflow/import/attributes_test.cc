// A file's attribute is honoured, or a run that needs its node is refused.
#include "tests/io/tensorflow/import/text_model.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string novel() { return attr("novel", "i: 7"); }

std::string ints(const std::string& key, const std::string& values) {
  return attr(key, "list { i: [" + values + "] }");
}

class FileAttributes : public FolderTest {
 protected:
  // `nodes` compute "y" from "x". Beside them is a node that needs none of them.
  void load(const std::string& nodes) {
    graph_ = Graph();
    import_text(input("x") + node("other", "Neg", {"x"}) + nodes, graph_);
  }
  Tensor run(const char* fetch, const Tensor& x = Tensor::scalar(2.0F)) const {
    return Session(graph_).run(graph_.get_tensor_by_name(fetch),
                               {{graph_.get_tensor_by_name("x:0"), x}});
  }
  void expect_refused(const std::string& nodes, std::initializer_list<std::string_view> parts) {
    load(nodes);
    EXPECT_EQ(run("other:0"), Tensor::scalar(-2.0F));
    EXPECT_TRUE(throws<UnimplementedError>([&] { run("y:0"); }, parts));
  }
  std::string exported() const {
    export_graph_def(graph_, at("out.pbtxt"), {.as_text = true});
    return bytes_in(at("out.pbtxt"));
  }
  const Graph& graph() const { return graph_; }

 private:
  Graph graph_;
};

TEST_F(FileAttributes, ThatNoTensorFlowHasAreRefusedByNameAndValue) {
  expect_refused(node("y", "Neg", {"x"}, type("T") + novel() + attr("mode", "s: 'odd'")),
                 {"Neg with the attributes 'novel' = 7, 'mode' = 'odd'", "'y'"});
  EXPECT_THAT(exported(), AllOf(HasSubstr("novel"), HasSubstr("odd")));
  const Output y = graph().get_tensor_by_name("y:0");
  EXPECT_EQ(Session(graph()).run(y, {{y, Tensor::scalar(5.0F)}}), Tensor::scalar(5.0F));
}

TEST_F(FileAttributes, OfAnotherOpAreRefused) {
  expect_refused(node("y", "Relu", {"x"}, attr("alpha", "f: 0.5")), {"'alpha' = 0.5"});
  expect_refused(node("y", "Relu", {"x"}, ints("dilations", "1, 2")), {"'dilations' = [1, 2]"});
  expect_refused(node("y", "Relu", {"x"}, attr("", "b: false")), {"'' = false"});
}

TEST_F(FileAttributes, AreRefusedInsideFunctions) {
  expect_refused(node("y", "f", {"x"}, "") + library({node("n", "Neg", {"in"}, novel())}, "n:y:0"),
                 {"'novel' = 7", "y/n"});
}

TEST_F(FileAttributes, OfCallsAndBranchesAreRefused) {
  const std::string f = library({node("n", "Neg", {"in"})}, "n:y:0");
  const std::string types =
      attr("Tin", "list { type: DT_FLOAT }") + attr("Tout", "list { type: DT_FLOAT }");
  const auto function = [](const char* key) { return attr(key, "func { name: 'f' }"); };
  const std::string call =
      types + function("f") + attr("executor_type", "s: 'SINGLE_THREADED_EXECUTOR'");
  load(node("y", "PartitionedCall", {"x"}, call) + f);
  EXPECT_EQ(run("y:0"), Tensor::scalar(-2.0F));
  expect_refused(node("y", "PartitionedCall", {"x"}, call + novel()) + f, {"'novel' = 7"});
  const std::string batching = attr("max_batch_size", "i: 8") + attr("num_batch_threads", "i: 2");
  load(node("y", "BatchFunction", {"x"}, types + function("f") + batching) + f);
  EXPECT_EQ(run("y:0"), Tensor::scalar(-2.0F));
  const std::string branches =
      type("Tcond") + types + function("then_branch") + function("else_branch");
  expect_refused(node("y", "If", {"x", "x"}, branches + novel()) + f, {"If with", "'novel' = 7"});
}

TEST_F(FileAttributes, OfFlatControlFlowAreRefused) {
  const auto branch = [](const std::string& on_switch, const std::string& on_merge) {
    return constant("p", "bool_val: true", "DT_BOOL") +
           node("s", "Switch", {"x", "p"}, type("T") + on_switch) + node("n", "Neg", {"s:1"}) +
           node("y", "Merge", {"s", "n"}, type("T") + attr("N", "i: 2") + on_merge);
  };
  load(branch("", ""));
  EXPECT_EQ(run("y:0"), Tensor::scalar(-2.0F));
  expect_refused(branch(novel(), ""), {"Switch with the attribute 'novel' = 7"});
  expect_refused(branch("", novel()), {"Merge with the attribute 'novel' = 7"});
  expect_refused(constant("i", "int_val: 1", "DT_INT32") +
                     node("a", "TensorArrayV3", {"i"}, type("dtype") + novel()) +
                     node("y", "TensorArraySizeV3", {"a", "a:1"}, ""),
                 {"TensorArrayV3 with the attribute 'novel' = 7"});
}

TEST_F(FileAttributes, WithAValueThatKilnLacksFailOnlyTheRunsThatNeedThem) {
  const std::string ones = "1, 1, 1, 1";
  const auto pool = [](const char* op, const std::string& size, const std::string& more = "") {
    return node("y", op, {"x"},
                ints("ksize", size) + ints("strides", size) + attr("padding", "s: 'SAME'") + more);
  };
  const std::string packed = attr("data_format", "s: 'NCHW_VECT_C'");
  expect_refused(pool("MaxPool", ones, packed), {"data_format", "'NCHW_VECT_C'"});
  expect_refused(node("y", "DepthToSpace", {"x"}, attr("block_size", "i: 2") + packed),
                 {"data_format", "'NCHW_VECT_C'"});
  expect_refused(pool("MaxPool", "2, 1, 1, 1"), {"ksize", "[2, 1, 1, 1]"});
  expect_refused(pool("AvgPool", "1, 1, 1, 2"), {"ksize", "[1, 1, 1, 2]"});
  expect_refused(
      node("y", "Conv2D", {"x", "x"},
           ints("strides", ones) + ints("dilations", "1, 1, 1, 2") + attr("padding", "s: 'SAME'")),
      {"dilations", "[1, 1, 1, 2]"});
  expect_refused(node("y", "Shape", {"x"}, type("out_type", "DT_INT4")), {"dtype 29"});
}

TEST_F(FileAttributes, ThatPickAnotherKernelAreRefused) {
  expect_refused(node("y", "Neg", {"x"}, attr("_kernel", "s: 'mine'")), {"'_kernel' = 'mine'"});
  load(node("y", "Neg", {"x"}, attr("_kernel", "s: 'host'") + attr("_XlaCompile", "b: true")));
  EXPECT_EQ(run("y:0"), Tensor::scalar(-2.0F));
}

TEST_F(FileAttributes, ThatOnlyTuneSpeedAreAccepted) {
  load(node("y", "MatMul", {"x", "x"}, attr("grad_a", "b: true")));
  EXPECT_EQ(run("y:0", Tensor::of<float>({1, 1}, {3})), Tensor::of<float>({1, 1}, {9}));
}

TEST_F(FileAttributes, ThatTensorFlow1LacksAreExportedOnlyIfTheyMatter) {
  load(node("y", "MatMul", {"x", "x"}, attr("grad_a", "b: false")) + input("i", "DT_INT32") +
       node("plain", "GatherNd", {"x", "i"}, attr("bad_indices_policy", "s: ''")) +
       node("lenient", "Equal", {"x", "x"}, attr("incompatible_shape_error", "b: false")));
  EXPECT_THAT(exported(), AllOf(Not(HasSubstr("grad_a")), Not(HasSubstr("bad_indices_policy")),
                                HasSubstr("incompatible_shape_error")));
}

TEST_F(FileAttributes, OfANewerTensorFlowMayHaveTheDefaultThatTheFileGives) {
  const std::string text =
      "meta_info_def { stripped_op_list { op { name: 'Neg' output_arg { name: 'y' type_attr: 'T' } "
      "attr { name: 'novel' type: 'int' default_value { i: 7 } } } } } graph_def { " +
      constant("x", "float_val: 2") + node("usual", "Neg", {"x"}, type("T") + novel()) +
      node("odd", "Neg", {"x"}, type("T") + attr("novel", "i: 8")) + "}";
  const Model model = import_text(text, graph());
  EXPECT_EQ(Session(graph()).run(model.tensor("usual")), Tensor::scalar(-2.0F));
  EXPECT_ERROR(UnimplementedError, Session(graph()).run(model.tensor("odd")), "'novel' = 8");
}

TEST_F(FileAttributes, OfACustomOpAreItsOwn) {
  // TensorFlow has an op of this name, without the attribute.
  register_op(graph(), {.name = "RiscAbs",
                        .inputs = {CustomInput()},
                        .shape_rule = [](const ShapeContext& c) { return c.inputs; },
                        .kernel =
                            [](KernelContext& c) {
                              c.output<float>(0)[0] =
                                  static_cast<float>(c.attributes().get_int("novel"));
                            }});
  import_text(input("x") + node("y", "RiscAbs", {"x"}, novel()), graph());
  EXPECT_EQ(run("y:0"), Tensor::scalar(7.0F));
}

TEST_F(FileAttributes, OfAConstantMustAgree) {
  const auto load_and_run = [&] {
    load(node("y", "Const", {},
              type("dtype") + attr("value", "tensor { dtype: DT_INT32 int_val: 1 }")));
    run("y:0");
  };
  EXPECT_ERROR(InvalidArgumentError, load_and_run(), "'y'", "float32", "int32");
}

}  // namespace
}  // namespace kiln::test
