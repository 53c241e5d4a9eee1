// Lesson 5: a cost that is summed over one branch for each label.
//
// A semi-supervised variational model (Kingma, Rezende, Mohamed and Welling, 2014) does not know
// the label of most images, so it tries each one: ten copies of an encoder and a decoder, which
// share their weights. That loop runs once, as the graph is built, so it is no leak. But the sum
// needs every branch, and what that costs depends on the order in which they run.
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <span>
#include <string_view>
#include <vector>

#include "lesson.h"
#include "meter.h"

namespace {

namespace layers = kiln::layers;
namespace ops = kiln::ops;
using kiln::DType;
using kiln::Output;
using kiln::Reuse;
using kiln::Tensor;

constexpr int kLabels = 10;
constexpr int kHeight = 13;
constexpr int kWidth = 9;
constexpr int kPixels = kHeight * kWidth;
constexpr int kHidden = 64;
constexpr int kLatent = 2;
constexpr int kSamples = 3;  // Of the latent code, for each image.
constexpr const char* kUsage =
    "usage: cost_over_labels [--out FOLDER]\n"
    "  --out FOLDER  where to write a picture (cost_over_labels_out)\n";

// ---- The data: the digits of a seven-segment display, with one pixel in ten flipped.

Tensor clean_digits() {
  struct Segment {
    int top, bottom, left, right;
    std::string_view digits;
  };
  constexpr std::array<Segment, 7> kSegments = {{{1, 2, 1, 7, "02356789"},
                                                 {6, 7, 1, 7, "2345689"},
                                                 {10, 11, 1, 7, "0235689"},
                                                 {1, 7, 1, 2, "045689"},
                                                 {1, 7, 6, 7, "01234789"},
                                                 {6, 11, 1, 2, "0268"},
                                                 {6, 11, 6, 7, "013456789"}}};
  Tensor digits(DType::kFloat32, {kLabels, kPixels});
  const std::span<float> pixels = digits.mutable_values<float>();
  for (const Segment& segment : kSegments) {
    for (const char digit : segment.digits) {
      for (int y = segment.top; y <= segment.bottom; ++y) {
        for (int x = segment.left; x <= segment.right; ++x) {
          pixels[((digit - '0') * kPixels) + (y * kWidth) + x] = 1;
        }
      }
    }
  }
  return digits;
}

Output add_noise(const Output& images) {
  return ops::where(ops::random_uniform(images.graph(), images.shape()) < 0.1, 1 - images, images);
}

Output noisy_digits(const Output& labels) { return add_noise(ops::gather(clean_digits(), labels)); }

Output random_labels(const kiln::Graph& graph, int count) {
  return ops::random_uniform(graph, {count}, {.maxval = kLabels, .dtype = DType::kInt64});
}

// ---- The model. Each function opens a scope with Reuse::kAuto, so all its calls share weights.

Output classify(const Output& x) {
  const kiln::VariableScope scope(x.graph(), "classifier", Reuse::kAuto);
  const Output logits = layers::dense(ops::relu(layers::dense(x - 0.5, kHidden)), kLabels);
  return logits - ops::reduce_logsumexp(logits, 1, {.keepdims = true});  // log q(y | x)
}

Output decode(const Output& z, const Output& y) {
  const kiln::VariableScope scope(z.graph(), "decoder", Reuse::kAuto);
  return layers::dense(ops::relu(layers::dense(ops::concat({z, y}, 1), kHidden)), kPixels);
}

// For each image, an importance-weighted bound on -log p(x | label).
Output surprise(const Output& images, const Output& labels) {
  const kiln::Graph graph = images.graph();
  const Output x = ops::tile(images, {kSamples, 1});
  const Output y = ops::tile(ops::one_hot(labels, kLabels), {kSamples, 1});
  Output mean;
  Output log_deviation;
  {
    const kiln::VariableScope scope(graph, "encoder", Reuse::kAuto);
    const Output hidden = ops::relu(layers::dense(ops::concat({x, y}, 1), kHidden));
    mean = layers::dense(hidden, kLatent);
    log_deviation = layers::dense(hidden, kLatent);
  }
  const Output noise = ops::random_normal(graph, mean.shape());
  const Output z = mean + (ops::exp(log_deviation) * noise);
  const Output log_weights =
      ops::reduce_sum(log_deviation + ((ops::square(noise) - ops::square(z)) / 2), 1) -
      ops::reduce_sum(ops::sigmoid_cross_entropy_with_logits(x, decode(z, y)), 1);
  return std::log(kSamples) - ops::reduce_logsumexp(ops::reshape(log_weights, {kSamples, -1}), 0);
}

// One branch for each label: the cost if the images had that label, weighted by its probability.
std::vector<Output> terms_for(const Output& images) {
  const Output log_q = classify(images);
  std::vector<Output> terms;
  for (int label = 0; label < kLabels; ++label) {
    const Output labels = ops::fill(images.graph(), {images.known_size(0)}, label);
    const Output log_chance = log_q[{kiln::kAll, label}];
    terms.push_back(
        ops::reduce_mean(ops::exp(log_chance) * (surprise(images, labels) + log_chance)));
  }
  return terms;
}

// The data and the costs. Ten images have labels, one of each digit. The others are new in each
// step, and have none.
struct Training {
  Training() {
    graph.set_random_seed(1);
    labels = ops::range(graph, kLabels);
    labelled = ops::variable(noisy_digits(labels), {.trainable = false});
    const Output varied = add_noise(labelled);  // Or the model would learn them by heart.
    const Output misses = ops::sparse_softmax_cross_entropy_with_logits(labels, classify(varied));
    known_cost = ops::reduce_mean(surprise(varied, labels) + (10 * misses));
    unlabelled = noisy_digits(random_labels(graph, 40));
    train_on_known = adam.minimize(known_cost);
  }

  // Builds all ten branches.
  Output whole_cost() const {
    // All labels are equally common. Without this, some of them take the others' images.
    const Output imbalance = -ops::reduce_mean(ops::reduce_logsumexp(classify(unlabelled), 0));
    return known_cost + ops::add_n(terms_for(unlabelled)) + (10 * imbalance);
  }

  kiln::Graph graph;
  kiln::train::Adam adam{{.learning_rate = 0.003}};
  Output labels;
  Output labelled;
  Output unlabelled;
  Output known_cost;
  kiln::Operation train_on_known;
};

// ---- The lesson.

void the_mistake() {
  lessons::begin_part("1. The mistake: building the branches in the training loop");
  Training training;
  const kiln::Graph graph = training.graph;
  kiln::Session session(graph, {.on_growth = kiln::OnGrowth::kAllow});  // The table says enough.
  session.initialize();

  const kiln::Graph::Mark before = graph.mark();
  lessons::Meter meter(graph, 4);
  for (int i = 0; i < 16; ++i) {
    session.run(training.adam.minimize(training.whole_cost()));
    meter.tick();
  }
  std::cout << "\nThe weights are shared, so there are still " << graph.trainable_variables().size()
            << " variables to train. The nodes are not: " << graph.growth_since(before).nodes
            << " were added.\n";

  lessons::begin_part("2. The same call, after graph.finalize()");
  graph.finalize();
  try {
    session.run(training.adam.minimize(training.whole_cost()));
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n";
  }
}

// A plan knows its peak before it runs, so this runs nothing.
double peak_mib(const kiln::Operation& train, bool schedule) {
  kiln::Session session(train.graph(), {.threads = 1, .optimizations = {.schedule = schedule}});
  const kiln::Step step = session.prepare({.targets = {train}});
  return static_cast<double>(step.peak_memory().bytes) / lessons::kMiB;
}

void three_ways_to_sum() {
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const Output zero = ops::constant(graph, 0.0);
  Output summed = zero;
  Output overwritten = zero;
  Output doubled = zero;
  for (const Output& term : terms_for(noisy_digits(random_labels(graph, 1000)))) {
    summed += term;
    overwritten = term;
    doubled += doubled + term;
  }
  kiln::train::GradientDescent optimizer;
  const kiln::Operation train_summed = optimizer.minimize(summed);
  const kiln::Operation train_overwritten = optimizer.minimize(overwritten);
  graph.finalize();

  lessons::begin_part("3. The peak memory of a training step on 1000 images");
  std::cout << "                 in the order built   scheduled\n";
  const std::array<double, 2> kept = {peak_mib(train_summed, false), peak_mib(train_summed, true)};
  const double one = peak_mib(train_overwritten, false);
  std::printf("  cost += term   %14.1f MiB %7.1f MiB\n", kept[0], kept[1]);
  std::printf("  cost  = term   %14.1f MiB %7.1f MiB\n", one, peak_mib(train_overwritten, true));
  std::printf(
      "\nKeeping the sum takes %.1f times the memory: each branch's activations wait for its\n"
      "gradient. Overwriting it is no fix. All the branches are still in the graph, but nothing\n"
      "needs the first nine, so the run prunes them and trains on the last label alone.\n"
      "Scheduling keeps the sum in %.0f%% of the memory, by finishing one branch before the "
      "next.\n",
      kept[0] / one, 100 * kept[1] / kept[0]);

  lessons::begin_part("4. A slip: cost += cost + term");
  kiln::Session session(graph);
  session.initialize();
  const std::vector<Tensor> costs = session.run({summed, overwritten, doubled});
  std::printf("  cost += term          %8.1f\n", costs[0].item<float>());
  std::printf("  cost  = term          %8.1f\n", costs[1].item<float>());
  std::printf("  cost += cost + term   %8.1f\n", costs[2].item<float>());
  std::printf(
      "\nThe cost doubles at each label, so the first counts 512 times and the last once.\n"
      "It comes out %.0f times too large. finalize() cannot catch this: the graph is just wrong.\n",
      costs[2].item<float>() / costs[0].item<float>());
}

// A row of noisy digits, above what the decoder draws for each label.
Output picture_of(const Output& examples, const Output& labels) {
  const Output z = ops::zeros(labels.graph(), {kLabels, kLatent});
  const Output drawn = ops::sigmoid(decode(z, ops::one_hot(labels, kLabels)));
  const Output tiles = ops::reshape(ops::stack({examples, drawn}), {2, kLabels, kHeight, kWidth});
  const Output sheet = ops::reshape(ops::transpose(tiles, {0, 2, 1, 3}), {1, 2 * kHeight, -1, 1});
  return ops::round(255 * ops::resize_nearest_neighbor(sheet, {16 * kHeight, 80 * kWidth}));
}

void the_fix(const std::filesystem::path& out) {
  lessons::begin_part("5. The fix: build the sum once, finalize, and train");
  Training training;
  const kiln::Graph graph = training.graph;
  const kiln::Operation train_on_all = training.adam.minimize(training.whole_cost());
  const Output answers = random_labels(graph, 2000);
  const Output right = ops::equal(ops::argmax(classify(noisy_digits(answers)), 1), answers);
  const Output percent = 100 * ops::reduce_mean(ops::cast(right, DType::kFloat32));
  const Output picture = picture_of(training.labelled, training.labels);
  graph.finalize();

  kiln::Session session(graph);
  session.initialize();
  for (int i = 0; i < 200; ++i) session.run(training.train_on_known);
  std::printf("From the ten labelled images alone: %.0f%% right\n\n",
              session.run(percent).item<float>());
  lessons::Meter meter(graph, 100);
  for (int i = 0; i < 400; ++i) {
    session.run(train_on_all);
    meter.tick();
  }
  std::printf("\nWith the unlabelled ones too: %.0f%% right\n", session.run(percent).item<float>());
  kiln::write_png(out / "digits.png", session.run(picture));
  std::cout << "The labelled images, and what the model draws for each label, are in "
            << (out / "digits.png").string() << "\n";
}

void lesson(const lessons::Arguments& arguments) {
  std::filesystem::create_directories(arguments.at("--out"));
  the_mistake();
  three_ways_to_sum();
  the_fix(arguments.at("--out"));
  lessons::set_exercises(
      "In the_mistake(), build whole_cost() once, but leave minimize() in the loop. What leaks?",
      "Predict the peaks in part 3 if kSamples is 6, then try it.");
}

}  // namespace

int main(int argc, char** argv) {
  return lessons::run_lesson(argc, argv, kUsage, {{"--out", "cost_over_labels_out"}}, lesson);
}
