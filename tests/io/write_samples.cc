// Writes a small model in each format, with the values that Kiln computes from it.
// usage: write_samples FOLDER
#include <exception>
#include <filesystem>
#include <iostream>

#include "kiln/io.h"
#include "kiln/kiln.h"

namespace {

namespace ops = kiln::ops;

void write_samples(const std::filesystem::path& folder) {
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const kiln::Output x =
      ops::placeholder(graph, kiln::DType::kFloat32, {kiln::kAny, 4}, {.name = "x"});
  const kiln::Variable w = ops::variable(ops::truncated_normal(graph, {4, 3}), {.name = "w"});
  const kiln::Variable b = ops::variable(ops::constant(graph, {0.5f, 0.0f, -0.5f}), {.name = "b"});
  const kiln::Output y = ops::softmax(ops::matmul(x, w) + b, {.name = "y"});
  const kiln::Output step = ops::assign_add(b, {1.0f, 2.0f, 3.0f}, {.name = "step"});
  ops::global_variables_initializer(graph);
  graph.finalize();

  const kiln::Tensor input = kiln::Tensor::of<float>({2, 4}, {1, 0, -1, 2, 0.5, 0.25, 0, -3});
  kiln::Session session(graph);
  session.initialize();
  const kiln::Tensor first_y = session.run(y, {{x, input}});
  session.run(step);

  kiln::Saver(graph).save(session, folder / "model");
  kiln::export_graph_def(graph, folder / "graph.pbtxt", {.as_text = true});
  kiln::export_frozen_graph(session, {y}, folder / "frozen.pb");
  kiln::write_npz(folder / "values.npz",
                  {{"x", input}, {"first_y", first_y}, {"y", session.run(y, {{x, input}})}});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_samples FOLDER\n";
    return 2;
  }
  try {
    write_samples(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
