// Fine-tunes an imported Keras model to sharpen pictures, with a perceptual loss: its result should
// look like the original to a second, frozen model. Each model is imported once, and Model::call()
// applies it as often as the loss needs. fine_tune_models.py writes a pair to start from.
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "lesson.h"
#include "pictures.h"

namespace {

namespace ops = kiln::ops;
namespace train = kiln::train;
using kiln::DType;
using kiln::Output;
using kiln::Tensor;
using Path = std::filesystem::path;

constexpr std::int64_t kBatch = 8;
constexpr std::int64_t kReportEvery = 50;
constexpr const char* kUsage =
    "usage: fine_tune --model SAVED_MODEL --features SAVED_MODEL [--images FOLDER] [--size "
    "PIXELS]\n"
    "                 [--steps N] [--out FOLDER]\n"
    "Both models take RGB images from 0 to 1, and the first gives such images back. A second run\n"
    "with the same --out goes on from the last checkpoint.\n";

// The user's photos, or else drawings.
std::vector<Tensor> load_pictures(const std::string& folder, int size) {
  std::vector<Tensor> pictures;
  if (folder.empty()) {
    std::mt19937 random(1);
    const int cells = (size / 32) + 2;
    while (pictures.size() < 72)
      pictures.push_back(lessons::draw_scene(random, cells, cells).image);
    return pictures;
  }
  for (const Path& file : lessons::images_in(folder)) {
    const kiln::Shape shape = pictures.emplace_back(lessons::read_photo(file)).shape();
    if (std::min(shape[0], shape[1]) >= size) continue;
    throw kiln::InvalidArgumentError(file.string() + ": is smaller than --size");
  }
  if (pictures.size() < 2) throw kiln::InvalidArgumentError(folder + ": needs a second image");
  return pictures;
}

// A square from each picture. Its place depends only on the picture and the epoch, so a resumed run
// cuts the same ones.
train::Dataset crops_of(std::span<const Tensor> pictures, int size) {
  const auto fill = [=](std::span<const std::int64_t> examples, std::int64_t epoch,
                        std::span<Tensor> tensors) {
    std::uint8_t* out = tensors[0].mutable_values<std::uint8_t>().data();
    for (const std::int64_t example : examples) {
      const Tensor& picture = pictures[example];
      const std::int64_t width = picture.shape()[1];
      std::mt19937 random((epoch * pictures.size()) + example);
      const int top = lessons::between(random, 0, static_cast<int>(picture.shape()[0] - size));
      const int left = lessons::between(random, 0, static_cast<int>(width - size));
      for (int y = top; y < top + size; ++y) {
        out = std::copy_n(&picture.values<std::uint8_t>()[((y * width) + left) * 3], size * 3, out);
      }
    }
  };
  return {.size = std::ssize(pictures), .fields = {{DType::kUInt8, {size, size, 3}}}, .fill = fill};
}

// All the outputs of one of the model's signatures, for `images` as its only input.
std::vector<Output> apply_model(const kiln::Model& model, const Output& images,
                                const std::string& name = "serving_default") {
  const kiln::Signature signature = model.signature(name);
  if (signature.inputs.size() != 1) {
    throw kiln::InvalidArgumentError("a model's signature '" + name + "' must have one input");
  }
  std::vector<std::string> outputs;
  outputs.reserve(signature.outputs.size());
  for (const auto& [output, tensor] : signature.outputs) outputs.push_back(output);
  return model.call({{signature.inputs.begin()->first, images}}, outputs, {.signature = name});
}

// The squared error of each layer of features, relative to that layer's own scale.
Output perceptual_loss(const kiln::Model& features, const Output& result, const Output& original) {
  const std::vector<Output> got = apply_model(features, result);
  const std::vector<Output> wanted = apply_model(features, original);
  std::vector<Output> errors;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const Output scale = ops::reduce_mean(ops::square(wanted[i])) + 1e-12;
    errors.push_back(ops::reduce_mean(ops::square(got[i] - wanted[i])) / scale);
  }
  return ops::add_n(errors);
}

// Only a signature for training has dropout, and updates batch norm's statistics.
std::string signature_to_train(const kiln::Model& model) {
  if (std::ranges::count(model.signature_names(), "training") > 0) return "training";
  std::puts("The model has no signature for training, so it is tuned as it runs in inference.");
  return "serving_default";
}

struct Tuning {
  kiln::Variable global_step;
  kiln::StepSpec train;  // Gives the loss.
  kiln::StepSpec test;   // Gives the loss, and the blurred, sharpened and original pictures.
};

Tuning build(const kiln::Graph& graph, const kiln::Model& model, const kiln::Model& features,
             int size) {
  const Output crops = ops::placeholder(graph, DType::kUInt8, {kiln::kAny, size, size, 3});
  const Output original = ops::cast(crops, DType::kFloat32) / 255;
  const Output blurred = ops::resize_bilinear(ops::resize_area(original, {size / 4, size / 4}),
                                              {size, size}, {.half_pixel_centers = true});

  const Output trained = apply_model(model, blurred, signature_to_train(model))[0];
  const Output loss = perceptual_loss(features, trained, original);
  const kiln::Variable global_step = train::get_or_create_global_step(graph);
  const kiln::Operation update =
      train::Adam({.learning_rate = 0.002}).minimize(loss, {.global_step = global_step});

  const Output sharpened = apply_model(model, blurred)[0];
  const Output test_loss = perceptual_loss(features, sharpened, original);
  const Output rows = ops::concat({blurred, ops::clip_by_value(sharpened, 0, 1), original}, 2);
  const Output sheet = ops::cast(ops::reshape(rows, {-1, 3 * size, 3}) * 255, DType::kUInt8);
  return {global_step,
          {.feeds = {crops}, .fetches = {loss}, .targets = {update}},
          {.feeds = {crops}, .fetches = {test_loss, sheet}}};
}

void run(const lessons::Arguments& arguments) {
  if (arguments.at("--model").empty() || arguments.at("--features").empty()) {
    throw lessons::UsageError("Give both --model and --features");
  }
  const int size = lessons::number(arguments, "--size", 8, 1024);
  const std::int64_t steps = lessons::number(arguments, "--steps", 1, 1'000'000'000);
  const Path out = arguments.at("--out");

  // The first few pictures are only for testing.
  const std::vector<Tensor> pictures = load_pictures(arguments.at("--images"), size);
  const std::int64_t held_out = std::clamp<std::int64_t>(std::ssize(pictures) / 8, 1, kBatch);
  const train::Batcher test_set(crops_of(std::span(pictures).first(held_out), size),
                                {.batch_size = held_out, .shuffle = false, .prefetch = 0});
  const std::vector<Tensor> test_crops = test_set.stream().next()->tensors;

  // import_graph_def() adds to no collection, so the features are neither trained nor saved.
  const kiln::Graph graph;
  const kiln::Model model =
      kiln::import_model(graph, arguments.at("--model"), {.add_training_signature = true});
  const kiln::Model features =
      kiln::import_graph_def(graph, arguments.at("--features"), {.prefix = "features"});
  const Tuning tuning = build(graph, model, features, size);
  const train::Batcher batcher(graph, crops_of(std::span(pictures).subspan(held_out), size),
                               {.batch_size = kBatch});
  graph.finalize();

  const kiln::Saver saver(graph);
  kiln::Session session(graph);
  session.initialize();
  model.restore(session);
  features.restore(session);
  std::filesystem::create_directories(out / "checkpoints");
  if (const auto checkpoint = kiln::latest_checkpoint(out / "checkpoints")) {
    saver.restore(session, *checkpoint);
    std::printf("Resuming from %s\n", checkpoint->c_str());
  }
  auto step = session.read(tuning.global_step).item<std::int64_t>();

  const kiln::SummaryWriter log(out / "logs");
  log.add_graph(graph);
  kiln::Step test = session.prepare(tuning.test);
  const auto report = [&] {
    const std::vector<Tensor>& results = test(test_crops);
    std::printf("step %5lld  test loss %.5f\n", static_cast<long long>(step),
                results[0].item<float>());
    std::fflush(stdout);
    log.add_scalar("loss/test", results[0], step);
    log.add_image("blurred_sharpened_original", results[1], step);
    for (const kiln::Variable& weights : graph.trainable_variables()) {
      log.add_histogram(weights.op().name(), session.read(weights), step);
    }
  };
  if (step == 0) report();

  kiln::Step train_on = session.prepare(tuning.train);
  train::BatchStream batches = batcher.stream(session);
  while (step < steps) {
    const auto loss = train_on(batches.next()->tensors)[0].item<float>();
    log.add_scalar("loss/train", loss, ++step);
    if (step % kReportEvery != 0 && step != steps) continue;
    report();
    saver.save(session, out / "checkpoints/model", {.global_step = step});
  }

  // The model's own signature reads the same variables, so it serves the tuned weights.
  kiln::export_saved_model(session, out / "tuned", {{"serving_default", model.signature()}});
  std::printf("Exported %s\n", (out / "tuned").c_str());
}

}  // namespace

int main(int argc, char** argv) {
  return lessons::run_lesson(argc, argv, kUsage,
                             {{"--model", ""},
                              {"--features", ""},
                              {"--images", ""},
                              {"--size", "32"},
                              {"--steps", "300"},
                              {"--out", "fine_tune_out"}},
                             run);
}
