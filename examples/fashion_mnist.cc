// Trains a small convolutional net on Fashion-MNIST. The whole program is built once and finalized,
// so its memory stays flat. Stop it with Ctrl-C and start it again: it goes on from its checkpoint,
// and ends with the very weights of a run that was never stopped.
//
// Built with kiln::mpi, it also runs under mpirun, and each rank takes a part of each batch.
#include <kiln/io.h>
#include <kiln/kiln.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <kiln/mpi.h>
#endif

#include <charconv>
#include <csignal>
#include <cstdio>
#include <filesystem>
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
constexpr std::int64_t kBatch = 50;  // Over all ranks together.
constexpr std::int64_t kStepsPerCheckpoint = 200;
constexpr const char* kUsage =
    "usage: fashion_mnist [--data FOLDER] [--checkpoints FOLDER] [--steps N] [--stop-at STEP]\n"
    "Debian's dataset-fashion-mnist installs the data where this program looks by default.\n";

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string checkpoints = "fashion_mnist_checkpoints";
  std::int64_t steps = 1200;  // One pass over the data.
  std::int64_t stop_at = -1;
};

#ifdef WITH_MPI
using kiln::mpi::Job;
#else
struct Job {
  int rank() const { return 0; }
  int size() const { return 1; }
  void broadcast_variables(kiln::Session& /*session*/) const {}
};
#endif

volatile std::sig_atomic_t interrupted = 0;

// The images, and their labels.
std::vector<Tensor> read_examples(const std::string& prefix) {
  const Tensor images = lessons::read_idx(prefix + "-images-idx3-ubyte");
  const Tensor labels = lessons::read_idx(prefix + "-labels-idx1-ubyte");
  const std::int64_t count = labels.num_elements();
  if (images.shape() != kiln::Shape{count, kSide, kSide} || count < kBatch) {
    throw kiln::InvalidArgumentError(prefix + ": needs a batch of labelled images of 28 x 28");
  }
  return {images, labels};
}

// Called twice, for training and for testing. The scope makes both calls share their weights.
Output logits_of(const Output& images, bool training) {
  const kiln::VariableScope scope(images.graph(), "net", kiln::Reuse::kAuto);
  const auto activate = [&](const Output& x) {
    return ops::relu(layers::batch_normalization(x, {.training = training, .momentum = 0.9}));
  };
  Output x = ops::cast(ops::expand_dims(images, -1), DType::kFloat32) / 255;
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
  kiln::train::Batcher batcher;
  kiln::StepSpec train;  // Gives the loss.
  kiln::StepSpec test;   // Gives the number of right answers.
};

Classifier build(const std::vector<Tensor>& examples, std::int64_t steps, const Job& job) {
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const Output images = ops::placeholder(graph, DType::kUInt8, {kiln::kAny, kSide, kSide});
  const Output classes = ops::placeholder(graph, DType::kUInt8, {kiln::kAny});
  const Output labels = ops::cast(classes, DType::kInt64);
  const Output loss = ops::reduce_mean(
      ops::sparse_softmax_cross_entropy_with_logits(labels, logits_of(images, true)));
  const Output right =
      ops::count_nonzero(ops::equal(ops::argmax(logits_of(images, false), 1), labels));

  const kiln::train::Batcher batcher(graph, examples,
                                     {.batch_size = kBatch,
                                      .drop_remainder = true,
                                      .num_shards = job.size(),
                                      .shard = job.rank()});
  const kiln::Variable global_step = kiln::train::get_or_create_global_step(graph);
  kiln::train::Adam adam({.learning_rate = kiln::train::cosine_decay(0.005, global_step, steps)});
#ifdef WITH_MPI
  kiln::mpi::DistributedOptimizer optimizer(adam, {.weight = ops::size(labels)});
#else
  kiln::train::Optimizer& optimizer = adam;
#endif
  kiln::Targets updates = graph.get_collection_ops(kiln::collections::kUpdateOps);
  updates.push_back(optimizer.minimize(loss, {.global_step = global_step}));
  graph.finalize();
  return {graph,
          global_step,
          batcher,
          {.feeds = {images, classes}, .fetches = {loss}, .targets = updates},
          {.feeds = {images, classes}, .fetches = {right}}};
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

double accuracy(kiln::Step test, const std::vector<Tensor>& examples) {
  const kiln::train::Batcher batcher(examples,
                                     {.batch_size = kBatch, .shuffle = false, .epochs = 1});
  std::int64_t right = 0;
  kiln::train::BatchStream batches = batcher.stream();
  while (const auto* batch = batches.next()) right += test(batch->tensors)[0].item<std::int64_t>();
  return static_cast<double>(right) / static_cast<double>(examples[1].num_elements());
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
  const Job job;
  const std::vector<Tensor> testing = read_examples(settings.data + "/t10k");
  const Classifier classifier = build(read_examples(settings.data + "/train"), settings.steps, job);
  const kiln::Saver saver(classifier.graph);
  kiln::Session session(classifier.graph);
  session.initialize();
  if (job.rank() == 0) {
    std::filesystem::create_directories(settings.checkpoints);
    if (const auto checkpoint = kiln::latest_checkpoint(settings.checkpoints)) {
      saver.restore(session, *checkpoint);
      std::printf("Resuming from %s\n", checkpoint->c_str());
    }
  }
  job.broadcast_variables(session);

  kiln::Step train = session.prepare(classifier.train);
  kiln::train::BatchStream batches = classifier.batcher.stream(session);
  std::signal(SIGINT, [](int /*signal*/) { interrupted = 1; });
  auto step = session.read(classifier.global_step).item<std::int64_t>();
  const auto save = [&] {
    return saver.save(session, settings.checkpoints + "/model", {.global_step = step});
  };
  while (step < settings.steps && step != settings.stop_at && interrupted == 0) {
    const auto loss = train(batches.next()->tensors)[0].item<float>();
    ++step;
    if (job.rank() != 0) continue;
    show_progress(step, settings.steps, loss);
    if (step % kStepsPerCheckpoint == 0 && step < settings.steps) save();
  }
  if (job.rank() != 0) return;
  const auto saved = save();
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
