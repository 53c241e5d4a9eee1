// Writes a small model in each format, with the values that Kiln computes from it.
// usage: write_samples FOLDER
//        write_samples FOLDER SAVED_MODEL   trains that for a step, and saves it in FOLDER
//        write_samples --log FOLDER         logs a run that is killed and resumed
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string_view>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/tensorflow/export/respelled.h"

namespace {

namespace ops = kiln::ops;

void write_respelled(const std::filesystem::path& stem, const kiln::Tensor& input,
                     kiln::Output (*build)(const kiln::Output&)) {
  const kiln::Graph graph;
  const kiln::Output x = ops::placeholder(graph, input.dtype(), input.shape(), {.name = "x"});
  const kiln::Output y = build(x);
  kiln::Session session(graph);
  kiln::export_frozen_graph(session, {y}, stem.string() + ".pb");
  kiln::write_npy(stem.string() + ".npy", session.run(y, {{x, input}}));
}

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
  kiln::export_saved_model(session, folder / "served",
                           {{"serving_default", {{{"x", x}}, {{"y", y}}}}});
  kiln::write_npz(folder / "values.npz",
                  {{"x", input}, {"first_y", first_y}, {"y", session.run(y, {{x, input}})}});
  write_respelled(folder / "ranks", input, kiln::test::calls_with_loose_ranks);
  write_respelled(folder / "dilations", input, kiln::test::dilated_convolutions);
}

// The model takes rows of four. Its second save goes through the .meta of its first.
void write_trained(const std::filesystem::path& folder, const std::filesystem::path& saved_model) {
  const kiln::Graph graph;
  const kiln::Model model = kiln::import_model(graph, saved_model);
  const kiln::Output x = model.signature().inputs.begin()->second;
  const kiln::Output y = model.signature().outputs.begin()->second;
  const kiln::Operation step = kiln::train::Adam().minimize(ops::reduce_sum(y));
  kiln::Session session(graph);
  model.restore(session);
  session.initialize();
  const kiln::Feeds feeds = {{x, kiln::Tensor::full<float>({1, 4}, 1)}};
  session.run(step, feeds);
  model.saver().save(session, folder / "own");
  kiln::Saver(graph).save(session, folder / "all");
  kiln::export_saved_model(session, folder / "served",
                           {{"serving_default", {{{"x", x}}, {{"y", y}}}}});
  kiln::write_npy(folder / "y.npy", session.run(y, feeds));

  const kiln::Graph again;
  const kiln::Model resumed = kiln::import_model(again, folder / "all");
  kiln::Session second(again);
  resumed.restore(second);
  kiln::Saver(again).save(second, folder / "again", {.global_step = 1});
}

// Each step's "loss" is `loss`, and its other values are the same at every step.
void log_steps(const kiln::SummaryWriter& log, int first, int last, double loss) {
  const kiln::Graph graph;
  const kiln::Output summary = ops::scalar_summary(ops::constant(graph, kiln::Tensor::scalar("op")),
                                                   7.0f, {.name = "summary"});
  graph.finalize();
  log.add_graph(graph);
  kiln::Session session(graph);
  for (int step = first; step <= last; ++step) {
    log.add_scalar("loss", loss, step);
    log.add_histogram("weights", kiln::Tensor::of<float>({4}, {-1, 0, 2, 2}), step);
    log.add_image("bytes", kiln::Tensor::of<std::uint8_t>({1, 2, 3}, {1, 2, 3, 4, 5, 6}), step);
    log.add_image("floats", kiln::Tensor::of<float>({2, 1, 2, 1}, {0, 1, -1, 1}), step);
    log.add_summary(session.run(summary), step);
  }
}

void write_log(const std::filesystem::path& folder) {
  const pid_t child = fork();
  if (child == 0) {
    const kiln::SummaryWriter log(folder);
    log_steps(log, 0, 4, 1.5);
    std::raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  log_steps(kiln::SummaryWriter(folder), 3, 5, 0.25);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: write_samples FOLDER [SAVED_MODEL] | --log FOLDER\n";
    return 2;
  }
  try {
    if (argc == 2) {
      write_samples(argv[1]);
    } else if (std::string_view(argv[1]) == "--log") {
      write_log(argv[2]);
    } else {
      write_trained(argv[1], argv[2]);
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
