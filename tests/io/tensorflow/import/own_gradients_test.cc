// Gradients that a file gives its nodes. The fixtures are from make_gradient_fixtures.py.
#include <string>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

std::vector<float> floats_in(const Tensor& tensor) {
  const auto values = tensor.values<float>();
  return {values.begin(), values.end()};
}

class OwnGradients : public FolderTest {
 protected:
  // Each case of the fixture, in a graph that has the names of `original`.
  static void check(const char* name, const Model& original, const Model& model) {
    const NamedTensors expected = read_npz(fixture(name) / "expected.npz");
    ASSERT_GT(expected.size(), 5);
    for (const auto& [key, want] : expected) {
      if (key == "x") continue;
      SCOPED_TRACE(key);
      const bool has_signatures = original.kind() == ModelKind::kSavedModel;
      const Output x =
          model.tensor(has_signatures ? original.signature(key).inputs.at("x").name() : "x");
      const Output y = model.tensor(has_signatures ? original.signature(key).outputs.at("y").name()
                                                   : "out/" + key);
      const Output gradient = gradients(ops::square(y), {x})[0];
      Session session(x.graph());
      model.restore(session);
      EXPECT_THAT(floats_in(session.run(gradient, {{x, expected.at("x")}})),
                  Pointwise(FloatNear(1e-3), floats_in(want)));
    }
  }
};

TEST_F(OwnGradients, AgreeWithTensorFlowAlsoAfterASave) {
  for (const char* name : {"gradients_1", "gradients_2"}) {
    const Graph graph;
    graph.set_warning_handler({});
    const Model model = import_model(graph, fixture(name));
    Session session(graph);
    model.restore(session);
    model.saver().save(session, at(name));
    check(name, model, model);
    const Graph again;
    check(name, model, import_model(again, at(name) += ".meta"));
  }
}

TEST_F(OwnGradients, ReachAVariable) {
  const Graph graph;
  const Model model = import_model(graph, fixture("gradients_2"));
  const Signature call = model.signature("variable");
  const Output gradient = gradients(call.outputs.at("y"), {model.saver().variables().at(0)})[0];
  Session session(graph);
  model.restore(session);
  EXPECT_EQ(session.run(gradient, {{call.inputs.at("x"), Tensor::full({6}, 5.0F)}}),
            Tensor::scalar(6.0F));
}

TEST_F(OwnGradients, AreBuiltInAScratch) {
  const Graph graph;
  const Model model = import_model(graph, fixture("gradients_2"));
  const Signature call = model.signature("in_branch");
  graph.finalize();
  const Scratch scratch(graph);
  const Output x = call.inputs.at("x");
  const Output gradient = gradients(scratch(call.outputs.at("y")), {x})[0];
  EXPECT_EQ(Session(graph).run(gradient, {{x, Tensor::full({6}, 0.5F)}}), Tensor::full({6}, 0.75F));
}

TEST_F(OwnGradients, ThatOnlyPythonHadAreRefusedByName) {
  const Graph graph;
  const Model model = import_model(graph, fixture("gradients_1"));
  const Output x = model.tensor("x");
  EXPECT_ERROR(UnimplementedError, gradients(model.tensor("only_in_python"), {x}),
               "_gradient_op_type", "'CustomGradient-");
  EXPECT_ERROR(UnimplementedError, gradients(model.tensor("guided"), {x}), "'GuidedRelu'");
  EXPECT_EQ(Session(graph).run(model.tensor("guided"), {{x, Tensor::full({6}, 2.0F)}}),
            Tensor::full({6}, 2.0F));
}

TEST_F(OwnGradients, CanBeThatOfAUsersOp) {
  const Graph graph;
  CustomOp op{.name = "GuidedRelu", .inputs = {{}}};
  op.shape_rule = [](const ShapeContext&) { return std::vector<TensorSpec>(); };
  op.kernel = [](KernelContext&) { FAIL() << "no node has this op"; };
  op.gradient = [](const BackwardContext& backward) {
    return std::vector{backward.gradients[0] * backward.outputs[0]};
  };
  register_op(graph, op);
  const Model model = import_model(graph, fixture("gradients_1"));
  const Output x = model.tensor("x");
  EXPECT_EQ(Session(graph).run(gradients(model.tensor("guided"), {x})[0],
                               {{x, Tensor::of<float>({6}, {1, -2, 3, -4, 5, -6})}}),
            Tensor::of<float>({6}, {1, 0, 3, 0, 5, 0}));
}

TEST_F(OwnGradients, OfAnOpWithOtherInputsAreRefused) {
  const Graph graph;
  const Model model = import_model(
      graph,
      put(at("model.pbtxt"),
          placeholder("x") + node("y", "Neg", {"x"}, attr("_gradient_op_type", "s: 'Conv2D'"))));
  EXPECT_ERROR(UnimplementedError, gradients(model.tensor("y"), {model.tensor("x")}), "'Conv2D'");
}

}  // namespace
}  // namespace kiln::test
