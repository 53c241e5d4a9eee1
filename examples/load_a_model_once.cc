// Lesson 2: load a model once.
//
// Importing a model does not open it: it copies all its nodes into your graph. A predict() function
// that imports, or that adds so much as an argmax, makes the graph larger with every call.
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include "lesson.h"
#include "meter.h"

namespace {

namespace layers = kiln::layers;
namespace ops = kiln::ops;
using kiln::Output;
using kiln::Tensor;
using std::filesystem::path;

constexpr int kInputs = 8;
constexpr const char* kUsage =
    "usage: load_a_model_once [--out FOLDER]\n"
    "  --out FOLDER  where to save the model (load_a_model_once_out)\n";

// Stands for a training program. Its net learns to tell which of its inputs is the largest.
path train_and_save(const path& folder) {
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const Output x = ops::placeholder_with_default(ops::random_uniform(graph, {64, kInputs}),
                                                 {kiln::kAny, kInputs}, {.name = "x"});
  const Output hidden = ops::relu(layers::dense(ops::relu(layers::dense(x, 128)), 128));
  const Output logits = ops::identity(layers::dense(hidden, kInputs), {.name = "logits"});
  const Output loss = ops::sparse_softmax_cross_entropy_with_logits(ops::argmax(x, 1), logits);
  const kiln::Operation train = kiln::train::Adam({.learning_rate = 0.005}).minimize(loss);
  graph.finalize();

  kiln::Session session(graph);
  session.initialize();
  for (int i = 0; i < 200; ++i) session.run(train);
  return kiln::Saver(graph).save(session, folder / "model").concat(".meta");
}

// An input whose right answer is `i % kInputs`.
Tensor question(int i) {
  Tensor x = Tensor::full<float>({1, kInputs}, 0.3F);
  x.mutable_values<float>()[i % kInputs] = 0.9F;
  return x;
}

Tensor import_and_predict(kiln::Session& session, const path& meta, const Tensor& x) {
  const kiln::Model model = kiln::import_model(session.graph(), meta);
  model.restore(session);
  return session.run(model.tensor("logits"), {{model.tensor("x"), x}});
}

void importing_for_every_prediction(const path& meta) {
  lessons::begin_part("1. The mistake: importing the .meta for every prediction");
  const kiln::Graph graph;
  kiln::Session session(graph);
  lessons::Meter meter(graph, 25);
  for (int i = 0; i < 100; ++i) {
    import_and_predict(session, meta, question(i));
    meter.tick();
  }
  std::cout << "\nThe session holds " << graph.global_variables().size() << " variables, in "
            << session.memory().variables / 1024
            << " KiB: the model and its optimizer, each time.\n";

  lessons::begin_part("2. The same call, after graph.finalize()");
  graph.finalize();
  try {
    import_and_predict(session, meta, question(0));
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n";
  }
}

void argmax_for_every_prediction(const path& meta) {
  lessons::begin_part("3. Half a fix: one import, but an argmax for every prediction");
  const kiln::Graph graph;
  const kiln::Model model = kiln::import_model(graph, meta);
  kiln::Session session(graph);
  model.restore(session);
  const auto predict = [&](const Tensor& x) {
    return session.run(ops::argmax(model.tensor("logits"), 1), {{model.tensor("x"), x}});
  };

  const kiln::Graph::Mark before = graph.mark();
  lessons::Meter meter(graph, 1000);
  for (int i = 0; i < 4000; ++i) {
    predict(question(i));
    meter.tick();
  }
  std::cout << "\n" << graph.growth_since(before) << "\n";

  graph.finalize();
  try {
    predict(question(0));
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n";
  }
}

// The fix. Whatever adds nodes happens in the constructor, and predict() only runs.
class Classifier {
 public:
  explicit Classifier(const path& meta) : session_(kiln::Graph()) {
    const kiln::Model model = kiln::import_model(graph(), meta);
    x_ = model.tensor("x");
    label_ = ops::argmax(model.tensor("logits"), 1);
    graph().finalize();
    model.restore(session_);
  }

  std::int64_t predict(const Tensor& x) {
    return session_.run(label_, {{x_, x}}).item<std::int64_t>();
  }

  kiln::Graph graph() const { return session_.graph(); }

 private:
  kiln::Session session_;  // It keeps its graph alive.
  Output x_;
  Output label_;
};

void the_fix(const path& meta) {
  lessons::begin_part("4. The fix: import, add the argmax and finalize, all once");
  Classifier classifier(meta);
  const kiln::Graph::Mark before = classifier.graph().mark();
  lessons::Meter meter(classifier.graph(), 1000);
  int right = 0;
  for (int i = 0; i < 4000; ++i) {
    if (classifier.predict(question(i)) == i % kInputs) ++right;
    meter.tick();
  }
  std::cout << "\n"
            << right << " of 4000 answers were right, and "
            << classifier.graph().growth_since(before).nodes << " nodes were added.\n";
}

void lifetimes(const path& meta) {
  lessons::begin_part("5. Lifetimes");
  // There is no default graph for nodes to pile up in. A graph and a session for every prediction
  // give back all that they took; that is slow, but it is no leak.
  std::cout << "A new graph and session for every prediction:\n";
  for (int i = 1; i <= 100; ++i) {
    Classifier(meta).predict(question(i));
    if (i % 25 != 0) continue;
    const double resident = static_cast<double>(lessons::resident_bytes()) / lessons::kMiB;
    std::printf("%11d predictions %7.1f MiB\n", i, resident);
  }

  Output logits;
  Tensor answer;
  {
    const kiln::Graph graph;
    const kiln::Model model = kiln::import_model(graph, meta);
    logits = model.tensor("logits");
    const kiln::Feeds feeds = {{model.tensor("x"), question(0)}};
    kiln::Session session(graph);
    model.restore(session);
    answer = session.run(logits, feeds);
    try {
      kiln::Session(graph).run(logits, feeds);
    } catch (const kiln::FailedPreconditionError& error) {
      std::cout << "\nWeights belong to a session, so a second one has none:\n  " << error.what();
    }
  }
  std::cout << "\n\nA fetched Tensor outlives its session and graph: " << answer.shape() << "\n";
  try {
    logits.shape();
  } catch (const kiln::FailedPreconditionError& error) {
    std::cout << "\nAn Output does not keep its graph alive:\n  " << error.what() << "\n";
  }
}

void lesson(const lessons::Arguments& arguments) {
  const path meta = train_and_save(arguments.at("--out"));
  std::cout << "Saved a model as " << meta.string() << "\n";
  importing_for_every_prediction(meta);
  argmax_for_every_prediction(meta);
  the_fix(meta);
  lifetimes(meta);
  lessons::set_exercises(
      "In part 1, make a new session for every prediction. Does that cure the leak?",
      "Give Classifier a confidence(x): the largest value of the softmax. Where do its ops go?");
}

}  // namespace

int main(int argc, char** argv) {
  return lessons::run_lesson(argc, argv, kUsage, {{"--out", "load_a_model_once_out"}}, lesson);
}
