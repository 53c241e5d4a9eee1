// An op of your own: the Huber loss, with a shape rule, a kernel on Eigen arrays and a gradient.
// A line is then fitted with it to points of which one is far off.
#include <kiln/eigen.h>
#include <kiln/kiln.h>

#include <cstdio>
#include <vector>

namespace {

namespace ops = kiln::ops;
using kiln::Output;

// x^2 / 2 while |x| <= delta, and a straight line beyond that.
kiln::CustomOp huber() {
  return {
      .name = "Huber",
      .inputs = {{.dtypes = {kiln::DType::kFloat32}}},
      .defaults = {{"delta", 1.0}},
      .shape_rule =
          [](const kiln::ShapeContext& node) {
            if (node.attributes.get_float("delta") <= 0) {
              throw kiln::InvalidArgumentError("delta must be positive");
            }
            return node.inputs;  // One output, with the input's dtype and shape.
          },
      .kernel =
          [](kiln::KernelContext& node) {
            const auto size = kiln::eigen::array(node.input<float>(0)).abs();
            const auto inner = size.min(node.attributes().get_float("delta"));
            kiln::eigen::array(node.output<float>(0)) = inner * (size - (inner / 2));
          },
      // Made of other ops, so it can be differentiated again.
      .gradient =
          [](const kiln::BackwardContext& node) {
            const float delta = node.attributes.get_float("delta");
            return std::vector{node.gradients[0] *
                               ops::clip_by_value(node.inputs[0], -delta, delta)};
          },
  };
}

}  // namespace

int main() try {
  const kiln::Graph graph;
  kiln::register_op(graph, huber());

  // y = 2x, but for the last point.
  const Output x = ops::constant(graph, {1.0, 2.0, 3.0, 4.0, 5.0});
  const Output y = ops::constant(graph, {2.0, 4.0, 6.0, 8.0, 90.0});
  const kiln::Variable robust = ops::variable(ops::constant(graph, 0.0));
  const kiln::Variable plain = ops::variable(ops::constant(graph, 0.0));
  const Output robust_loss =
      ops::custom(graph, "Huber", {(robust * x) - y}, {.attributes = {{"delta", 0.6}}}).output(0);
  const Output plain_loss = ops::square((plain * x) - y) / 2;
  const kiln::Operation train =
      kiln::train::GradientDescent({.learning_rate = 0.01}).minimize(robust_loss + plain_loss);
  graph.finalize();

  kiln::Session session(graph);
  session.initialize();
  for (int step = 0; step < 200; ++step) session.run(train);
  std::printf("Slope with the squared loss: %.2f\n", session.read(plain).item<float>());
  std::printf("Slope with the Huber loss:   %.2f\n", session.read(robust).item<float>());
} catch (const kiln::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
