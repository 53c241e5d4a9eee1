#include <atomic>

#include "kiln/eigen.h"
#include "kiln/extended.h"
#include "kiln/io.h"
#include "ops/registry.h"
#include "tests/io/files.h"
#include "tests/ops/train/helpers.h"
#include "tests/support/allocations.h"

namespace kiln::test {
namespace {

// factor * a * b.
CustomOp scaled_product() {
  const CustomInput operand = {.dtypes = {DType::kFloat32}, .type_attribute = "T"};
  return {.name = "Product",
          .inputs = {operand, operand},
          .defaults = {{"factor", 1.0}},
          .shape_rule =
              [](const ShapeContext& node) {
                if (!node.inputs[0].shape.is_compatible_with(node.inputs[1].shape)) {
                  throw InvalidArgumentError("the shapes differ");
                }
                return std::vector{node.inputs[0]};
              },
          .kernel =
              [](KernelContext& node) {
                const auto a = node.input<float>(0);
                const auto b = node.input<float>(1);
                const auto product = node.output<float>(0);
                const float factor = node.attributes().get_float("factor");
                node.parallel_for(std::ssize(a), 1e6, [&](std::int64_t begin, std::int64_t end) {
                  for (std::int64_t i = begin; i < end; ++i) product[i] = factor * a[i] * b[i];
                });
              },
          .gradient =
              [](const BackwardContext& node) {
                const Output scaled = node.gradients[0] * node.attributes.get_float("factor");
                return std::vector{scaled * node.inputs[1],
                                   node.needed[1] ? scaled * node.inputs[0] : Output()};
              }};
}

class Custom : public FolderTest {
 protected:
  Output product(const CustomOp& op = scaled_product()) {
    register_op(graph, op);
    return ops::custom(graph, op.name, {x, {3, 5}},
                       {.attributes = {{"factor", 2.0}}, .name = "mine"})
        .output(0);
  }
  // The scaled product with another kernel, and an output of `shape`.
  Output with_kernel(const std::string& name, const Shape& shape, void (*kernel)(KernelContext&)) {
    CustomOp op = scaled_product();
    op.name = name;
    op.shape_rule = [shape](const ShapeContext&) {
      return std::vector<TensorSpec>{{DType::kFloat32, shape}};
    };
    op.kernel = kernel;
    op.workspace_bytes = [](const ShapeContext& node) {
      return node.inputs[0].shape[0] * sizeof(float);
    };
    return product(op);
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny});
  Feeds feeds = {{x, Tensor::of<float>({2}, {-1, 4})}};
};

TEST_F(Custom, RunsAndDifferentiates) {
  const Output y = product();
  EXPECT_THAT(evaluate(y, feeds), near({-6, 40}));
  EXPECT_THAT(evaluate(gradients(y, {x})[0], feeds), near({6, 10}));
  EXPECT_THAT(evaluate(ops::custom(graph, "Product", {x, x}).output(0), feeds), near({1, 16}));
}

TEST_F(Custom, AllocatesNothingWhenWarm) {
  const Output y = product();
  Session session(graph, {.threads = 1});
  Step step = session.prepare({.feeds = {x}, .fetches = {y}});
  for (int i = 0; i < 3; ++i) step({feeds[0].value});
  const AllocationCounter allocations;
  step({feeds[0].value});
  EXPECT_EQ(allocations.count(), 0);
}

TEST_F(Custom, ChecksShapesAgainOnTheActualOnes) {
  const Output y = product();
  EXPECT_THAT(
      [&] { evaluate(y, {{x, Tensor(DType::kFloat32, {3})}}); },
      testing::AllOf(throws<InvalidArgumentError>("the shapes differ"), throws<Error>("mine")));
  EXPECT_THROW(ops::custom(graph, "Product", {x, ops::cast(x, DType::kInt32)}),
               InvalidArgumentError);
  EXPECT_THROW(ops::custom(graph, "Product", {x}), InvalidArgumentError);
}

TEST_F(Custom, BelongsToOneGraph) {
  product();
  EXPECT_THROW(register_op(graph, scaled_product()), AlreadyExistsError);
  EXPECT_THROW(ops::custom(Graph(), "Product", {1, 2}), NotFoundError);
  EXPECT_THROW(ops::custom(graph, "Neg", {x}), NotFoundError);
  CustomOp op = scaled_product();
  op.name = "MatMul";
  EXPECT_THROW(register_op(graph, op), AlreadyExistsError);
  op.name = "Other";
  op.kernel = nullptr;
  EXPECT_THAT([&] { register_op(graph, op); }, throws<InvalidArgumentError>("kernel"));
  graph.finalize();
  EXPECT_THROW(ops::custom(graph, "Product", {x, x}), GraphFinalizedError);
  EXPECT_THROW(register_op(graph, op), GraphFinalizedError);
}

TEST_F(Custom, MayHaveTheNameOfAnOpThatKilnGainedLater) {
  CustomOp twice = {.name = "StringStrip", .inputs = {{.dtypes = {DType::kString}}}};
  twice.shape_rule = [](const ShapeContext& shapes) { return shapes.inputs; };
  twice.kernel = [](KernelContext& context) {
    const std::string text(context.input<std::string_view>(0)[0]);
    context.output<std::string_view>(0)[0] = context.keep(text + text);
  };
  register_op(graph, twice);
  const Output text = ops::constant(graph, " a");
  const Output mine =
      ops::custom(graph, "StringStrip", {text}, {.attributes = {{"mine", 1}}}).output(0);
  EXPECT_EQ(Session(graph).run(mine), Tensor::scalar(" a a"));
  EXPECT_EQ(Session(graph).run(ops::string_strip(text)), Tensor::scalar("a"));

  const std::string file = testing::TempDir() + "/shadowed.pb";
  export_graph_def(graph, file);
  const Graph again;
  register_op(again, twice);
  const Model model = import_model(again, file);
  EXPECT_EQ(Session(again).run(model.tensor(mine.name())), Tensor::scalar(" a a"));
}

TEST_F(Custom, OnlyTheOpsOfTheFirstReleaseHaveReservedNames) {
  int reserved = 0;
  for (const OpDef* builtin : builtin_ops().all()) {
    if (builtin->name.starts_with('_')) continue;
    CustomOp op = scaled_product();
    op.name = builtin->name;
    try {
      register_op(graph, op);
    } catch (const AlreadyExistsError&) {
      ++reserved;
    }
  }
  EXPECT_EQ(reserved, 330) << "List a new op of the core in kLaterCoreOps, in ops/registry.cc.";
}

TEST_F(Custom, RunsImportedNodes) {
  product();
  const std::filesystem::path file = at("model.pb");
  export_graph_def(graph, file);

  const Graph without;
  const Model unknown = import_graph_def(without, file);
  EXPECT_THAT([&] { gradients(unknown.tensor("mine"), {unknown.tensor(x.name())}); },
              throws<UnimplementedError>("does not support"));

  const Graph with;
  register_op(with, scaled_product());
  const Model model = import_graph_def(with, file);
  const Output input = model.tensor(x.name());
  EXPECT_THAT(evaluate(model.tensor("mine"), {{input, feeds[0].value}}), near({-6, 40}));
  EXPECT_THAT(evaluate(gradients(model.tensor("mine"), {input})[0], {{input, feeds[0].value}}),
              near({6, 10}));
}

TEST_F(Custom, TellsAMissingGradientFromNone) {
  CustomOp op = scaled_product();
  op.gradient = nullptr;
  const Output unwritten = product(op);
  EXPECT_THAT([&] { gradients(unwritten, {x}); }, throws<UnimplementedError>("not written"));
  EXPECT_THAT(evaluate(gradients(ops::stop_gradient(unwritten) + x, {x})[0], feeds), near({1, 1}));
  op.name = "Flat";
  op.differentiable = false;
  const Output flat = product(op);
  EXPECT_THAT([&] { gradients(flat, {x}); }, throws<InvalidArgumentError>("has no gradient"));
}

TEST_F(Custom, RefusesAGradientThatDoesNotFit) {
  CustomOp op = scaled_product();
  op.gradient = [](const BackwardContext& node) {
    return std::vector{ops::reduce_sum(node.gradients[0]), Output()};
  };
  const Output y = product(op);
  const std::size_t nodes = graph.node_count();
  EXPECT_THAT([&] { gradients(y, {x}); }, throws<InvalidArgumentError>("mine"));
  EXPECT_EQ(graph.node_count(), nodes);
}

TEST_F(Custom, SizesAnOutputFromData) {
  const Output positive = with_kernel("Positive", {kAny}, [](KernelContext& node) {
    auto* kept = reinterpret_cast<float*>(node.workspace().data());
    float* end =
        std::ranges::copy_if(node.input<float>(0), kept, [](float v) { return v > 0; }).out;
    std::copy(kept, end, node.allocate_output<float>(0, {end - kept}).begin());
  });
  EXPECT_THAT(evaluate(positive * 2, feeds), near({8}));
}

TEST_F(Custom, RefusesAKernelThatMisusesItsTensors) {
  const auto refuses = [&](const char* name, const Shape& shape, void (*kernel)(KernelContext&),
                           const char* text) {
    EXPECT_THAT([&] { evaluate(with_kernel(name, shape, kernel), feeds); },
                throws<InvalidArgumentError>(text));
  };
  refuses("A", {2}, [](KernelContext& node) { node.input<double>(0); }, "float64");
  refuses("B", {2}, [](KernelContext& node) { node.output<float>(1); }, "output 1");
  refuses(
      "C", {kAny}, [](KernelContext& node) { node.output<float>(0); }, "must use allocate_output");
  refuses("D", {kAny}, [](KernelContext&) {}, "did not call allocate_output");
  refuses(
      "E", {kAny}, [](KernelContext& node) { node.allocate_output<float>(0, {1, 1}); }, "[1, 1]");
}

TEST_F(Custom, RunsEachTimeIfStateful) {
  std::atomic<std::int32_t> calls = 0;
  register_op(
      graph,
      {.name = "Count",
       .shape_rule = [](const ShapeContext&) { return std::vector<TensorSpec>{{DType::kInt32}}; },
       .kernel = [&](KernelContext& node) { node.output<std::int32_t>(0)[0] = ++calls; },
       .stateful = true});
  const Output count = ops::custom(graph, "Count", {}).output(0);
  Session session(graph);
  EXPECT_EQ(session.run(count).item<std::int32_t>(), 1);
  EXPECT_EQ(session.run(count).item<std::int32_t>(), 2);
}

TEST(CustomAttributes, KeepTheirTypes) {
  const Attributes attributes = {{"i", 3},
                                 {"f", 0.5F},
                                 {"b", true},
                                 {"s", "wrap"},
                                 {"t", DType::kBool},
                                 {"shape", Shape{2, kAny}},
                                 {"list", std::vector<std::int64_t>{4, 5}}};
  EXPECT_EQ(attributes.get_int("i"), 3);
  EXPECT_EQ(attributes.get_float("f"), 0.5F);
  EXPECT_TRUE(attributes.get_bool("b"));
  EXPECT_EQ(attributes.get_string("s"), "wrap");
  EXPECT_EQ(attributes.get_dtype("t"), DType::kBool);
  EXPECT_EQ(attributes.get_shape("shape"), Shape({2, kAny}));
  EXPECT_THAT(attributes.get_ints("list"), testing::ElementsAre(4, 5));
  EXPECT_THROW(attributes.get_int("s"), InvalidArgumentError);
  EXPECT_THROW(attributes.get_int("missing"), InvalidArgumentError);
}

TEST(EigenViews, AreRowMajorAndCopyOnWrite) {
  const Tensor original = Tensor::of<float>({2, 1, 3}, {1, 2, 3, 4, 5, 6});
  const auto matrix = eigen::matrix(eigen::view<float>(original));
  EXPECT_EQ(eigen::to_tensor(matrix.transpose()), Tensor::of<float>({3, 2}, {1, 4, 2, 5, 3, 6}));
  Tensor copy = original;
  eigen::array(eigen::mutable_view<float>(copy)) *= 2;
  EXPECT_THAT(numbers(copy), near({2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(eigen::to_tensor(eigen::array(eigen::view<float>(original))),
            Tensor::of<float>({6}, {1, 2, 3, 4, 5, 6}));
  EXPECT_THROW(eigen::view<double>(original), InvalidArgumentError);
}

}  // namespace
}  // namespace kiln::test
