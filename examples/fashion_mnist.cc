// Trains a small convolutional net on Fashion-MNIST. The whole program is built once and finalized,
// so its memory stays flat. Stop it with Ctrl-C and start it again: it goes on from its checkpoint,
// and ends with the very weights of a run that was never stopped.
#include <kiln/io.h>
#include <kiln/kiln.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "idx_file.h"
#include "meter.h"

namespace {

namespace layers = kiln::layers;
namespace ops = kiln::ops;
using kiln::DType;
using kiln::Output;
using kiln::Tensor;

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kBatch = 50;
constexpr const char* kUsage =
    "usage: fashion_mnist [--data FOLDER] [--checkpoints FOLDER] [--steps N] [--stop-at STEP]\n"
    "Debian's dataset-fashion-mnist installs the data where this program looks by default.\n";

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string checkpoints = "fashion_mnist_checkpoints";
  std::int64_t steps = 1200;  // One pass over the data.
  std::int64_t stop_at = -1;
};

volatile std::sig_atomic_t interrupted = 0;

// Labelled images, handed out in batches that reuse their memory.
class Dataset {
 public:
  explicit Dataset(const std::string& prefix)
      : images_(lessons::read_idx(prefix + "-images-idx3-ubyte")),
        labels_(lessons::read_idx(prefix + "-labels-idx1-ubyte")),
        order_(labels_.num_elements()) {
    if (images_.shape() != kiln::Shape{labels_.num_elements(), kSide, kSide} || batches() == 0) {
      throw kiln::InvalidArgumentError(prefix + ": needs a batch of labelled images of 28 x 28");
    }
  }

  std::int64_t batches() const { return labels_.num_elements() / kBatch; }

  // The images and labels for `step`. They depend on nothing else, so a resumed run sees the same.
  const std::vector<Tensor>& batch(std::int64_t step) {
    if (step / batches() != epoch_) shuffle(step / batches());
    for (std::int64_t i = 0; i < kBatch; ++i) {
      const std::int64_t example = order_[(step % batches() * kBatch) + i];
      std::copy_n(images_.values<std::uint8_t>().data() + (example * kSide * kSide), kSide * kSide,
                  &batch_[0].mutable_values<std::uint8_t>()[i * kSide * kSide]);
      batch_[1].mutable_values<std::int64_t>()[i] = labels_.values<std::uint8_t>()[example];
    }
    return batch_;
  }

 private:
  void shuffle(std::int64_t epoch) {
    epoch_ = epoch;
    std::iota(order_.begin(), order_.end(), 0);
    std::shuffle(order_.begin(), order_.end(), std::mt19937_64(epoch));
  }

  Tensor images_;
  Tensor labels_;
  std::vector<std::int32_t> order_;
  std::int64_t epoch_ = -1;
  std::vector<Tensor> batch_ = {Tensor(DType::kUInt8, {kBatch, kSide, kSide, 1}),
                                Tensor(DType::kInt64, {kBatch})};
};

// Called twice, for training and for testing. The scope makes both calls share their weights.
Output logits_of(const Output& images, bool training) {
  const kiln::VariableScope scope(images.graph(), "net", kiln::Reuse::kAuto);
  const auto activate = [&](const Output& x) {
    return ops::relu(layers::batch_normalization(x, {.training = training, .momentum = 0.9}));
  };
  Output x = ops::cast(images, DType::kFloat32) / 255;
  for (const std::int64_t filters : {16, 32}) {
    x = layers::conv2d(x, filters, 3, {.padding = ops::Padding::kSame, .use_bias = false});
    x = activate(ops::max_pool(x, 2, 2, ops::Padding::kValid));
  }
  x = activate(layers::dense(layers::flatten(x), 64, {.use_bias = false}));
  return layers::dense(x, 10);
}

struct Classifier {
  kiln::Graph graph;
  kiln::Variable global_step;
  kiln::StepSpec train;  // Gives the loss.
  kiln::StepSpec test;   // Gives the number of right answers.
};

Classifier build(std::int64_t steps) {
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const Output images = ops::placeholder(graph, DType::kUInt8, {kBatch, kSide, kSide, 1});
  const Output labels = ops::placeholder(graph, DType::kInt64, {kBatch});
  const Output loss = ops::reduce_mean(
      ops::sparse_softmax_cross_entropy_with_logits(labels, logits_of(images, true)));
  const Output right =
      ops::count_nonzero(ops::equal(ops::argmax(logits_of(images, false), 1), labels));

  const kiln::Variable global_step = kiln::train::get_or_create_global_step(graph);
  kiln::train::Adam adam({.learning_rate = kiln::train::cosine_decay(0.005, global_step, steps)});
  kiln::Targets updates = graph.get_collection_ops(kiln::collections::kUpdateOps);
  updates.push_back(adam.minimize(loss, {.global_step = global_step}));
  graph.finalize();
  return {graph,
          global_step,
          {.feeds = {images, labels}, .fetches = {loss}, .targets = updates},
          {.feeds = {images, labels}, .fetches = {right}}};
}

// One line that is redrawn on a terminal, and ten lines in a file.
void show_progress(std::int64_t done, std::int64_t steps, float loss) {
  static const bool kTerminal = isatty(STDOUT_FILENO) != 0;
  const std::int64_t redraws = kTerminal ? 100 : 10;
  if (done * redraws / steps == (done - 1) * redraws / steps) return;
  std::printf("[%-30.*s] %5lld/%lld  loss %.3f  resident %.1f MiB%c",
              static_cast<int>(30 * done / steps), "##############################",
              static_cast<long long>(done), static_cast<long long>(steps), loss,
              static_cast<double>(lessons::resident_bytes()) / lessons::kMiB,
              kTerminal && done < steps ? '\r' : '\n');
  std::fflush(stdout);
}

double accuracy(kiln::Step test, Dataset& examples) {
  std::int64_t right = 0;
  for (std::int64_t i = 0; i < examples.batches(); ++i) {
    right += test(examples.batch(i))[0].item<std::int64_t>();
  }
  return static_cast<double>(right) / static_cast<double>(examples.batches() * kBatch);
}

// Changes with any bit of any variable.
unsigned long checksum(const kiln::Session& session) {
  unsigned long sum = 0;
  for (const kiln::Variable& variable : session.graph().global_variables()) {
    const Tensor value = session.read(variable);
    sum = crc32_z(sum, static_cast<const Bytef*>(value.data()), value.byte_size());
  }
  return sum;
}

void run(const Settings& settings) {
  Dataset training(settings.data + "/train");
  Dataset testing(settings.data + "/t10k");
  const Classifier classifier = build(settings.steps);
  const kiln::Saver saver(classifier.graph);
  kiln::Session session(classifier.graph);
  std::filesystem::create_directories(settings.checkpoints);
  if (const auto checkpoint = kiln::latest_checkpoint(settings.checkpoints)) {
    saver.restore(session, *checkpoint);
    std::printf("Resuming from %s\n", checkpoint->c_str());
  } else {
    session.initialize();
  }

  kiln::Step train = session.prepare(classifier.train);
  std::signal(SIGINT, [](int /*signal*/) { interrupted = 1; });
  auto step = session.read(classifier.global_step).item<std::int64_t>();
  while (step < settings.steps && step != settings.stop_at && interrupted == 0) {
    const auto loss = train(training.batch(step))[0].item<float>();
    show_progress(++step, settings.steps, loss);
  }
  const auto saved = saver.save(session, settings.checkpoints + "/model", {.global_step = step});
  if (step < settings.steps) {
    std::printf("\nStopped. Run this again to go on from %s\n", saved.c_str());
    return;
  }
  std::printf("Test accuracy: %.2f%%\n", 100 * accuracy(session.prepare(classifier.test), testing));
  std::printf("Checksum of the weights: %08lx\n", checksum(session));
}

bool parse_count(const std::string& text, std::int64_t& count) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc() && *end == '\0' && count > 0 && count < 1'000'000'000;
}

bool parse_option(const std::string& option, const std::string& value, Settings& settings) {
  if (option == "--steps") return parse_count(value, settings.steps);
  if (option == "--stop-at") return parse_count(value, settings.stop_at);
  if (option != "--data" && option != "--checkpoints") return false;
  (option == "--data" ? settings.data : settings.checkpoints) = value;
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  for (int i = 1; i < argc; i += 2) {
    if (i + 1 < argc && parse_option(argv[i], argv[i + 1], settings)) continue;
    std::fputs(kUsage, stderr);
    return 2;
  }
  run(settings);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n%s", error.what(), kUsage);
  return 1;
}
