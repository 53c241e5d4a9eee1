// Lesson 3: segment a folder of images with a frozen graph.
//
// A segmentation net gives coarse scores, which must be resized to each image before the argmax and
// the overlay. Every image has its own size, so it is tempting to build those ops for each; and the
// overlay then keeps the whole photo, as a constant. Take the size and the photo from the
// placeholder instead, and one graph serves them all.
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "lesson.h"
#include "meter.h"
#include "pictures.h"

namespace {

namespace layers = kiln::layers;
namespace ops = kiln::ops;
using kiln::DType;
using kiln::kAny;
using kiln::Output;
using kiln::Tensor;
using std::filesystem::path;

constexpr const char* kUsage =
    "usage: segment_a_folder [--model FILE --images FOLDER] [OPTION VALUE]...\n"
    "  --model FILE     a frozen graph; without one, a small net is trained on drawn shapes\n"
    "  --images FOLDER  PNG and JPEG images; without it, some shapes are drawn\n"
    "  --input NAME     the model's RGB input, [1, height, width, 3] (image)\n"
    "  --logits NAME    its scores, [1, rows, columns, classes] (logits)\n"
    "  --size N         resizes images to N x N, if the model has no size of its own\n"
    "  --mean X         is subtracted from each pixel's 0 to 255 (0)\n"
    "  --scale X        then multiplies it (1)\n"
    "  --iterations N   of the loops that are measured (200; 8 with your own model or images)\n"
    "  --out FOLDER     where to write (segment_a_folder_out)\n"
    "`kiln inspect FILE` shows a model's inputs and outputs.\n";

// ---- A model and some images, for those who bring none.

path train_and_freeze(const path& file) {
  constexpr int kSteps = 400;
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const Output image =
      ops::placeholder(graph, DType::kFloat32, {kAny, kAny, kAny, 3}, {.name = "image"});
  const Output labels = ops::placeholder(graph, DType::kUInt8, {kAny, kAny, kAny});
  const auto layer = [](const Output& x, int filters, int stride, int dilation) {
    return ops::relu(layers::conv2d(x, filters, 3,
                                    {.strides = stride,
                                     .padding = ops::Padding::kSame,
                                     .dilations = dilation,
                                     .kernel_initializer = kiln::initializers::he_normal()}));
  };
  Output x = layer(layer((image / 128) - 1, 16, 2, 1), 32, 2, 1);
  for (const int dilation : {1, 2, 1}) x = x + layer(x, 32, 1, dilation);
  const Output logits =
      ops::identity(layers::conv2d(x, lessons::kFigureCount, 1), {.name = "logits"});
  const Output scores =
      ops::resize_bilinear(logits, ops::shape(labels)[kiln::Slice(1, 3)], {.align_corners = true});
  const Output loss = ops::reduce_mean(
      ops::sparse_softmax_cross_entropy_with_logits(ops::cast(labels, DType::kInt32), scores));
  const kiln::Variable step = kiln::train::get_or_create_global_step(graph);
  kiln::train::Adam adam({.learning_rate = kiln::train::cosine_decay(0.005, step, kSteps)});
  const kiln::Operation train = adam.minimize(loss, {.global_step = step});
  graph.finalize();

  kiln::Session session(graph);
  session.initialize();
  std::mt19937 random(1);
  for (int i = 0; i < kSteps; ++i) {
    const lessons::Scene scene = lessons::draw_scene(random, 3, 3);
    session.run(train, {{image, scene.image.reshaped({1, 96, 96, 3}).converted(DType::kFloat32)},
                        {labels, scene.labels.reshaped({1, 96, 96})}});
  }
  kiln::export_frozen_graph(session, {logits}, file);
  std::cout << "Trained a net on discs, squares and triangles: " << file.string() << "\n";
  return file;
}

path draw_images(const path& folder) {
  create_directories(folder / "truth");
  std::mt19937 random(2);
  for (int i = 1; i <= 4; ++i) {
    const lessons::Scene scene = lessons::draw_scene(random, 2 + i, 8 - i);
    const std::string name = "shapes" + std::to_string(i) + ".png";
    kiln::write_png(folder / name, scene.image);
    kiln::write_png(folder / "truth" / name, scene.labels);
  }
  std::cout << "Drew images that it has not seen: " << folder.string() << "\n";
  return folder;
}

// ---- The lesson.

// The frozen graph in a session, and the ops that turn any image into its input.
struct Net {
  Net(const path& file, const lessons::Arguments& arguments) {
    const kiln::Model model = kiln::import_graph_def(graph, file);
    input = model.tensor(arguments.at("--input"));
    logits = model.tensor(arguments.at("--logits"));
    const kiln::Shape shape = input.shape();
    if (!shape.is_compatible_with({1, kAny, kAny, 3})) {
      throw lessons::UsageError("--input must be [1, height, width, 3], not " + shape.to_string());
    }
    if (!logits.shape().is_compatible_with({1, kAny, kAny, kAny}) || logits.shape()[3] == 1 ||
        logits.shape()[3] > 256) {
      throw lessons::UsageError("--logits must be [1, rows, columns, 2 to 256 classes], not " +
                                logits.shape().to_string());
    }

    Output pixels = ops::cast(ops::expand_dims(image, 0), DType::kFloat32);
    if (shape[1] != kAny && shape[2] != kAny) {
      pixels = ops::resize_bilinear(pixels, {shape[1], shape[2]}, {.align_corners = true});
    } else if (!arguments.at("--size").empty()) {
      const int size = lessons::number(arguments, "--size", 1, 8192);
      pixels = ops::resize_bilinear(pixels, {size, size}, {.align_corners = true});
    }
    pixels -= lessons::number(arguments, "--mean", 0.0, 255.0);
    pixels *= lessons::number(arguments, "--scale", 0.0, 255.0);
    prepared = ops::cast(pixels, input.dtype());
  }

  kiln::Feeds feeds_for(const path& file) {
    const Tensor pixels = lessons::read_photo(file);
    return {{image, pixels}, {input, session.run(prepared, {{image, pixels}})}};
  }

  kiln::Graph graph;
  kiln::Session session{graph, {.on_growth = kiln::OnGrowth::kAllow}};  // The report says enough.
  Output image = ops::placeholder(graph, DType::kUInt8, {kAny, kAny, 3}, {.name = "original"});
  Output prepared;
  Output input;
  Output logits;
};

// PASCAL VOC's colours: a class's bits are dealt to red, green and blue, from their high ends.
Tensor make_palette() {
  const Tensor row = lessons::paint(1, 256, [](int label, int /*y*/) {
    lessons::Colour colour{};
    for (int bit = 0; bit < 8; ++bit) colour[bit % 3] |= ((label >> bit) & 1) << (7 - (bit / 3));
    return colour;
  });
  return row.reshaped({256, 3});
}

// The photo, tinted with the colour of each pixel's class.
Output overlay_of(const Output& photo, const Output& mask) {
  const Output colours = ops::cast(ops::gather(make_palette(), mask), DType::kFloat32);
  return ops::round((0.4 * ops::cast(photo, DType::kFloat32)) + (0.6 * colours));
}

void segment_and_leak(Net& net, const path& file) {
  const kiln::Feeds feeds = net.feeds_for(file);
  const Tensor photo = feeds[0].value;
  const std::int64_t height = photo.shape().known_size(0);
  const std::int64_t width = photo.shape().known_size(1);
  const Output scores = ops::resize_bilinear(net.logits, {height, width}, {.align_corners = true});
  const Output mask = ops::argmax(scores, 3)[0];
  net.session.run({mask, overlay_of(ops::constant(net.graph, photo), mask)}, feeds);
}

void the_mistake(Net net, const std::vector<path>& files, int iterations) {
  lessons::begin_part("1. The mistake: a new resize, argmax and overlay for each image");
  const kiln::Graph::Mark before = net.graph.mark();
  lessons::Meter meter(net.graph, std::max(iterations / 4, 1));
  for (int i = 0; i < iterations; ++i) {
    segment_and_leak(net, files[i % files.size()]);
    meter.tick();
  }
  std::cout << "\n"
            << net.graph.growth_since(before)
            << "\nThe rest is the session's cache of plans, of which none was used twice:\n"
            << net.session.memory() << "\n";

  lessons::begin_part("2. The same call, after graph.finalize()");
  net.graph.finalize();
  try {
    segment_and_leak(net, files[0]);
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n";
  }
}

double percent_equal(const Tensor& mask, const Tensor& truth) {
  const auto found = mask.values<std::int64_t>();
  const auto wanted = truth.values<std::uint8_t>();
  double equal = 0;
  for (std::size_t i = 0; i < found.size(); ++i) equal += found[i] == wanted[i] ? 1 : 0;
  return 100 * equal / static_cast<double>(found.size());
}

void the_fix(Net net, const std::vector<path>& files, int iterations, const path& out, bool score) {
  lessons::begin_part("3. The fix: the size and the photo are tensors, so the ops are built once");
  // Only a run knows the size: net.image.known_size(0) would throw.
  const Output size = ops::stack({ops::size_along(net.image, 0), ops::size_along(net.image, 1)});
  // align_corners must be as in training, or the masks shift.
  const Output scores = ops::resize_bilinear(net.logits, size, {.align_corners = true});
  const Output mask = ops::argmax(scores, 3)[0];
  const Output overlay = overlay_of(net.image, mask);
  net.graph.finalize();

  const kiln::Graph::Mark before = net.graph.mark();
  lessons::Meter meter(net.graph, std::max(iterations / 4, 1));
  for (int i = 0; i < iterations; ++i) {
    net.session.run({mask, overlay}, net.feeds_for(files[i % files.size()]));
    meter.tick();
  }

  std::cout << "\n";
  create_directories(out);
  for (const path& file : files) {
    const std::vector<Tensor> results = net.session.run({mask, overlay}, net.feeds_for(file));
    const std::string name = out / file.filename();
    kiln::write_png(name + ".mask.png", results[0], {.palette = make_palette()});
    kiln::write_png(name + ".overlay.png", results[1]);
    std::cout << file.filename().string() << " " << results[0].shape();
    if (score) {
      const Tensor truth = kiln::read_image(file.parent_path() / "truth" / file.filename());
      std::cout << ": " << static_cast<int>(percent_equal(results[0], truth)) << "% right";
    }
    std::cout << "\n";
  }
  std::cout << "\n"
            << net.graph.growth_since(before).nodes
            << " nodes were added. The masks and overlays are in " << out.string() << "\n";
}

void lesson(const lessons::Arguments& arguments) {
  const path out = arguments.at("--out");
  path model = arguments.at("--model");
  const path images = arguments.at("--images");
  const bool score = model.empty() && images.empty();
  // A real model is slow, and a real photo is large: a few show the leak.
  const int iterations = lessons::iterations(arguments, score ? 200 : 8);
  const std::vector<path> files =
      lessons::images_in(images.empty() ? draw_images(out / "images") : images);
  create_directories(out);
  if (model.empty()) model = train_and_freeze(out / "shapes.pb");
  the_mistake(Net(model, arguments), files, iterations);
  the_fix(Net(model, arguments), files, iterations, out / "masks", score);
  lessons::set_exercises(
      "In segment_and_leak(), give overlay_of() net.image as the photo. What is left of the leak?",
      "In the_fix(), also fetch the share of each image that is background (class 0).");
}

}  // namespace

int main(int argc, char** argv) {
  return lessons::run_lesson(argc, argv, kUsage,
                             {{"--model", ""},
                              {"--images", ""},
                              {"--input", "image"},
                              {"--logits", "logits"},
                              {"--size", ""},
                              {"--mean", "0"},
                              {"--scale", "1"},
                              {"--iterations", ""},
                              {"--out", "segment_a_folder_out"}},
                             lesson);
}
