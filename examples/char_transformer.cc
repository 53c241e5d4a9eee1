// Trains a character-level transformer on a text file, writes some text of its own, and exports it
// as a SavedModel. It logs to TensorBoard as it goes. Stop it with Ctrl-C and start it again: it
// goes on from its checkpoint, and ends with the very weights of a run that was never stopped.
#include <kiln/io.h>
#include <kiln/kiln.h>
#include <zlib.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <sstream>
#include <string>

#include "char_transformer_model.h"
#include "char_transformer_text.h"
#include "lesson.h"

namespace char_transformer {
namespace {

namespace ops = kiln::ops;
namespace train = kiln::train;
using kiln::DType;
using kiln::kAny;
using kiln::Output;
using kiln::Tensor;

constexpr std::int64_t kWindow = kContext + 1;  // The last character is only predicted.
constexpr std::int64_t kBatch = 16;
constexpr std::int64_t kStepsPerLog = 10;
constexpr std::int64_t kStepsPerCheckpoint = 250;
constexpr double kTemperature = 0.7;
constexpr const char* kUsage =
    "usage: char_transformer --text FILE [--out FOLDER] [--steps N] [--stop-at STEP]\n"
    "                        [--prompt TEXT] [--sample CHARACTERS]\n"
    "FOLDER gets checkpoints/, logs/ for TensorBoard, saved_model/, and prompt.npy to feed it.\n";

struct Settings {
  explicit Settings(const lessons::Arguments& arguments)
      : text_file(arguments.at("--text")),
        out(arguments.at("--out")),
        steps(lessons::number(arguments, "--steps", 1, 1'000'000'000)),
        stop_at(lessons::number(arguments, "--stop-at", 1, 1'000'000'000)),
        prompt(arguments.at("--prompt")),
        sample(lessons::number(arguments, "--sample", 0, 1'000'000)) {
    if (text_file.empty()) throw lessons::UsageError("Name a text file with --text");
  }

  std::string text_file;
  std::filesystem::path out;
  std::int64_t steps;
  std::int64_t stop_at;
  std::string prompt;
  std::int64_t sample;
};

volatile std::sig_atomic_t interrupted = 0;

// All that the program runs. It is built before the graph is finalized.
struct Runs {
  kiln::Variable global_step;
  kiln::StepSpec train;     // Gives the loss, the learning rate and the gradients' norm.
  kiln::StepSpec validate;  // Gives the loss.
  kiln::StepSpec draw;      // Gives a character to follow a prompt.
  kiln::Signature serve;
};

Runs build(const kiln::Graph& graph, std::int64_t steps) {
  const Output windows = ops::placeholder(graph, DType::kUInt8, {kAny, kWindow});
  const Output loss = loss_of(windows, true);
  const Output validation_loss = loss_of(windows, false);

  const kiln::Variable step = train::get_or_create_global_step(graph);
  const Output rate = train::warm_up(train::cosine_decay(0.005, step, steps), step, steps / 20);
  train::AdamW adamw(
      {.learning_rate = rate, .weight_decay = 0.1, .exclude = train::is_bias_or_norm});
  const auto clipped = train::clip_by_global_norm(adamw.compute_gradients(loss), 1);
  const kiln::Operation update = adamw.apply_gradients(clipped.gradients, {.global_step = step});

  const Output prompts = ops::placeholder(graph, DType::kUInt8, {kAny, kAny}, {.name = "prompts"});
  const Output logits = next_logits_of(prompts);
  return {step,
          {.feeds = {windows}, .fetches = {loss, rate, clipped.global_norm}, .targets = {update}},
          {.feeds = {windows}, .fetches = {validation_loss}},
          {.feeds = {prompts}, .fetches = {ops::multinomial(logits / kTemperature, 1)}},
          {.inputs = {{"prompts", prompts}},
           .outputs = {{"probabilities", ops::softmax(logits)}, {"next", ops::argmax(logits, 1)}}}};
}

std::int64_t crc_of(const void* data, std::size_t bytes, std::int64_t so_far = 0) {
  return static_cast<std::int64_t>(crc32_z(so_far, static_cast<const Bytef*>(data), bytes));
}

// Changes with any bit of any variable.
std::int64_t checksum(const kiln::Session& session) {
  std::int64_t sum = 0;
  for (const kiln::Variable& variable : session.graph().global_variables()) {
    const Tensor value = session.read(variable);
    sum = crc_of(value.data(), value.byte_size(), sum);
  }
  return sum;
}

double mean_loss(kiln::Step& validate, const train::Batcher& batcher) {
  double sum = 0;
  double count = 0;
  train::BatchStream batches = batcher.stream();
  while (const train::Batch* batch = batches.next()) {
    const auto size = static_cast<double>(batch->examples.size());
    sum += size * validate(batch->tensors)[0].item<float>();
    count += size;
  }
  return sum / count;
}

// Trains until the last step, or until it is stopped, and returns the number of steps done.
std::int64_t fit(kiln::Session& session, const Runs& runs, const train::Batcher& training,
                 const train::Batcher& held_out, const Settings& settings) {
  const kiln::Saver saver(session.graph());
  const kiln::SummaryWriter log(settings.out / "logs");
  kiln::Step train = session.prepare(runs.train);
  kiln::Step validate = session.prepare(runs.validate);
  train::BatchStream batches = training.stream(session);
  auto step = session.read(runs.global_step).item<std::int64_t>();
  if (step == 0) log.add_graph(session.graph());

  const auto previous_handler = std::signal(SIGINT, [](int /*signal*/) { interrupted = 1; });
  for (bool is_last = step >= settings.steps; !is_last;) {
    const std::vector<Tensor>& results = train(batches.next()->tensors);
    ++step;
    is_last = step == settings.steps || step == settings.stop_at || interrupted != 0;
    if (step % kStepsPerLog == 0) {
      log.add_scalar("loss/training", results[0], step);
      log.add_scalar("learning_rate", results[1], step);
      log.add_scalar("gradient_norm", results[2], step);
    }
    if (step % kStepsPerCheckpoint != 0 && !is_last) continue;

    saver.save(session, settings.out / "checkpoints/model", {.global_step = step});
    const double loss = mean_loss(validate, held_out);
    log.add_scalar("loss/held_out", loss, step);
    for (const kiln::Variable& variable : session.graph().trainable_variables()) {
      log.add_histogram(variable.op().name(), session.read(variable), step);
    }
    std::printf("step %6" PRId64 "  loss %.3f  on held-out text %.3f\n", step,
                results[0].item<float>(), loss);
    std::fflush(stdout);
  }
  std::signal(SIGINT, previous_handler);
  return step;
}

void print_sample(kiln::Step draw, const Settings& settings) {
  std::string text = settings.prompt;
  for (std::int64_t i = 0; i < settings.sample; ++i) {
    const std::int64_t start = std::max<std::int64_t>(std::ssize(text) - kContext, 0);
    text += static_cast<char>(draw({batch_of(text.substr(start))})[0].item<std::int64_t>());
  }
  // The net may draw any byte, and a terminal would act on some.
  std::istringstream lines(text);
  std::puts("\nA sample:");
  for (std::string line; std::getline(lines, line);) {
    std::printf("  | %s\n", kiln::printable(line).c_str());
  }
}

void run(const Settings& settings) {
  const std::string text = read_text(settings.text_file);
  if (std::ssize(text) < 10 * kWindow) {
    throw std::runtime_error(settings.text_file + " has " + std::to_string(text.size()) +
                             " bytes of text, but needs at least " + std::to_string(10 * kWindow));
  }
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const Runs runs = build(graph, settings.steps);
  // The last tenth of the text is held out.
  const std::string_view all = text;
  const std::size_t split = text.size() - (text.size() / 10);
  const train::Batcher training(graph, windows_of(all.substr(0, split), kWindow, 1),
                                {.batch_size = kBatch, .drop_remainder = true});
  const train::Batcher held_out(windows_of(all.substr(split), kWindow, kContext),
                                {.batch_size = kBatch, .shuffle = false, .epochs = 1});
  const Tensor text_crc = Tensor::scalar(crc_of(text.data(), text.size()));
  const kiln::Variable trained_on =
      ops::variable(ops::constant(graph, text_crc), {.name = "text_checksum"});
  graph.finalize();

  kiln::Session session(graph);
  std::filesystem::create_directories(settings.out / "checkpoints");
  if (const auto checkpoint = kiln::latest_checkpoint(settings.out / "checkpoints")) {
    kiln::Saver(graph).restore(session, *checkpoint);
    if (session.read(trained_on) != text_crc) {
      throw std::runtime_error(checkpoint->string() + " was trained on another text than " +
                               settings.text_file + ". Choose another folder with --out");
    }
    std::printf("Resuming from %s\n", checkpoint->c_str());
  } else {
    session.initialize();
  }
  if (fit(session, runs, training, held_out, settings) < settings.steps) {
    std::puts("Stopped and saved. Run this again to go on.");
    return;
  }

  print_sample(session.prepare(runs.draw), settings);
  kiln::export_saved_model(session, settings.out / "saved_model",
                           {{"serving_default", runs.serve}});
  kiln::write_npy(settings.out / "prompt.npy", batch_of(settings.prompt));
  std::printf("\nChecksum of the weights: %08" PRIx64 "\n", checksum(session));
  std::printf("Exported %s\n", (settings.out / "saved_model").c_str());
}

}  // namespace
}  // namespace char_transformer

int main(int argc, char** argv) {
  const lessons::Arguments defaults = {{"--text", ""},       {"--out", "char_transformer_out"},
                                       {"--steps", "1500"},  {"--stop-at", "1000000000"},
                                       {"--prompt", "The "}, {"--sample", "400"}};
  return lessons::run_lesson(argc, argv, char_transformer::kUsage, defaults,
                             [](const lessons::Arguments& arguments) {
                               char_transformer::run(char_transformer::Settings(arguments));
                             });
}
