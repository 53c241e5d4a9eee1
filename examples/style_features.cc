// Lesson 4: style features.
//
// An image's style is in the Gram matrices of VGG19's layers: which features occur together,
// wherever they are (Gatys, Ecker and Bethge, 2015). It is natural to fetch a layer, and then call
// gram() on what came back. But gram() builds ops, and an op can take a fetched value only as a
// constant, so the graph keeps every layer of every image. No leak is faster.
#include <kiln/io.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "lesson.h"
#include "meter.h"
#include "pictures.h"
#include "vgg19.h"

namespace {

namespace ops = kiln::ops;
using kiln::DType;
using kiln::Output;
using kiln::Tensor;
using lessons::Vgg19;
using std::filesystem::path;

constexpr std::array kStyleLayers = {"conv1_1", "conv2_1", "conv3_1", "conv4_1", "conv5_1"};
constexpr const char* kContentLayer = "conv4_2";
constexpr const char* kUsage =
    "usage: style_features [--weights FILE] [--images FOLDER] [OPTION VALUE]...\n"
    "  --weights FILE   VGG19's: TF-Slim's vgg_19.ckpt, or Keras's as a .npz (examples/README.md)\n"
    "  --images FOLDER  PNG and JPEG images; the first is repainted in the style of the last\n"
    "  --size N         resizes images to N x N (64)\n"
    "  --steps N        of the optimizer (32)\n"
    "  --iterations N   of the loops that are measured (40; 4 if --size is over 64)\n"
    "  --out FOLDER     where to write (style_features_out)\n";

path draw_images(const path& folder) {
  using lessons::Colour;
  const auto checks = [](int x, int y) {
    return ((x / 8) + (y / 8)) % 2 == 0 ? Colour{30, 60, 160} : Colour{200, 225, 240};
  };
  const auto stripes = [](int x, int y) {
    return (x + y) / 6 % 2 == 0 ? Colour{250, 200, 60} : Colour{150, 30, 30};
  };
  std::mt19937 random(5);
  create_directories(folder);
  kiln::write_png(folder / "1_shapes.png", lessons::draw_scene(random, 2, 2).image);
  kiln::write_png(folder / "2_checks.png", lessons::paint(64, 64, checks));
  kiln::write_png(folder / "3_stripes.png", lessons::paint(64, 64, stripes));
  return folder;
}

// The mean product of each pair of channels.
Output gram(const Output& activations) {
  const Output rows = ops::reshape(activations, {-1, activations.known_size(3)});
  // If an image may have any size, only a run knows this one, and rows.shape()[0] is -1.
  const Output count = ops::size_along(rows, 0, {.out_type = rows.dtype()});
  return ops::matmul(rows, rows, {.transpose_a = true}) / count;
}

// VGG19 on an image of any size.
struct Net {
  Net(const Vgg19& vgg, int size)
      : resized(ops::resize_area(ops::expand_dims(image, 0), {size, size})), layers(vgg(resized)) {}

  kiln::Feeds feeds_for(const path& file) const { return {{image, lessons::read_photo(file)}}; }

  kiln::Graph graph;
  kiln::Session session{graph, {.on_growth = kiln::OnGrowth::kAllow}};  // The report says enough.
  Output image = ops::placeholder(graph, DType::kUInt8, {kiln::kAny, kiln::kAny, 3});
  Output resized;
  std::map<std::string, Output> layers;
};

void style_and_leak(Net& net, const path& file) {
  std::vector<Output> layers;
  layers.reserve(kStyleLayers.size());
  for (const char* name : kStyleLayers) layers.push_back(net.layers.at(name));
  for (const Tensor& fetched : net.session.run(layers, net.feeds_for(file))) {
    net.session.run(gram(ops::constant(net.graph, fetched)));
  }
}

void the_mistake(Net net, const std::vector<path>& files, int iterations) {
  lessons::begin_part("1. The mistake: gram() of each fetched layer");
  const kiln::Graph::Mark before = net.graph.mark();
  lessons::Meter meter(net.graph, std::max(iterations / 4, 1));
  for (int i = 0; i < iterations; ++i) {
    style_and_leak(net, files[i % files.size()]);
    meter.tick();
  }
  std::cout << "\n" << net.graph.growth_since(before);

  lessons::begin_part("2. The same call, after graph.finalize()");
  net.graph.finalize();
  try {
    style_and_leak(net, files[0]);
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n";
  }
}

struct Features {
  Tensor pixels;
  Tensor content;
  std::vector<Tensor> grams;
};

// Writes the Gram matrices of every image, and returns the features of the first and the last.
std::array<Features, 2> the_fix(Net net, const std::vector<path>& files, int iterations,
                                const path& out) {
  lessons::begin_part("3. The fix: gram() of the layers themselves, built once");
  std::vector<Output> fetches = {net.resized, net.layers.at(kContentLayer)};
  for (const char* name : kStyleLayers) fetches.push_back(gram(net.layers.at(name)));
  net.graph.finalize();
  const auto features_of = [&](const path& file) -> Features {
    const std::vector<Tensor> results = net.session.run(fetches, net.feeds_for(file));
    return {results[0], results[1], {results.begin() + 2, results.end()}};
  };

  const kiln::Graph::Mark before = net.graph.mark();
  lessons::Meter meter(net.graph, std::max(iterations / 4, 1));
  for (int i = 0; i < iterations; ++i) {
    features_of(files[i % files.size()]);
    meter.tick();
  }

  create_directories(out);
  for (const path& file : files) {
    const Features features = features_of(file);
    kiln::NamedTensors grams;
    for (std::size_t i = 0; i < kStyleLayers.size(); ++i)
      grams[kStyleLayers[i]] = features.grams[i];
    kiln::write_npz((out / file.filename()).concat(".npz"), grams);
  }
  std::cout << "\n"
            << net.graph.growth_since(before).nodes
            << " nodes were added. The Gram matrices are in " << out.string() << "\n";
  return {features_of(files.front()), features_of(files.back())};
}

// The squared distance as a share of the target's size, so that layers of any scale count alike.
Output distance(const Output& x, const Tensor& value) {
  const Output target = ops::constant(x.graph(), value);
  return ops::l2_loss(x - target) / (ops::l2_loss(target) + 1e-12);
}

// The mean squared difference between neighbouring pixels, which keeps speckle down.
Output roughness(const Output& image) {
  const kiln::Slice head(0, -1);
  const kiln::Slice tail(1, kiln::kOpen);
  const Output corner = image[{0, head, head}];
  return ops::reduce_mean(ops::square(image[{0, tail, head}] - corner) +
                          ops::square(image[{0, head, tail}] - corner)) /
         (255 * 255);
}

// Here the image is the variable, and the net's weights are constants.
void repaint(const Vgg19& vgg, const Features& content, const Features& style, int steps,
             const path& file) {
  lessons::begin_part("4. A perceptual loss: the first image in the style of the last");
  const kiln::Graph graph;
  const kiln::Variable image = ops::variable(ops::constant(graph, content.pixels));
  const std::map<std::string, Output> layers = vgg(image);
  Output loss =
      (0.3 * distance(layers.at(kContentLayer), content.content)) + (2 * roughness(image));
  for (std::size_t i = 0; i < kStyleLayers.size(); ++i) {
    loss += distance(gram(layers.at(kStyleLayers[i])), style.grams[i]);
  }
  kiln::train::Adam adam({.learning_rate = 15, .beta1 = 0.8, .beta2 = 0.9});
  const kiln::Operation improve = adam.minimize(loss);
  const Output side_by_side = ops::concat({content.pixels, style.pixels, image}, 2);
  const Output picture = ops::round(ops::clip_by_value(side_by_side, 0, 255));
  graph.finalize();

  kiln::Session session(graph);
  session.initialize();
  kiln::Step step = session.prepare({.fetches = {loss}, .targets = {improve}});
  float first = 0;
  float last = 0;
  for (int i = 1; i <= steps; ++i) {
    last = step()[0].item<float>();
    if (i == 1) first = last;
    if (i == 1 || i % 8 == 0) std::printf("step %4d: loss %.3f\n", i, last);
  }
  kiln::write_png(file, session.run(picture));
  std::printf("\nThe loss went to %.0f%% of its start. Content, style and result are in %s\n",
              first > 0 ? 100 * last / first : 100, file.c_str());
}

void lesson(const lessons::Arguments& arguments) {
  const int size = lessons::number(arguments, "--size", 16, 2048);
  const int steps = lessons::number(arguments, "--steps", 1, 100'000);
  // A large image is slow, and leaks so much that a few show it.
  const int iterations = lessons::iterations(arguments, size <= 64 ? 40 : 4);
  const path out = arguments.at("--out");
  const path images = arguments.at("--images");
  const path weights = arguments.at("--weights");
  const std::vector<path> files =
      lessons::images_in(images.empty() ? draw_images(out / "images") : images);
  const Vgg19 vgg = weights.empty() ? Vgg19() : Vgg19(weights);
  if (weights.empty()) {
    std::cout << "Using seeded RANDOM weights, which see colour and texture but know no objects.\n"
                 "Give pretrained ones with --weights FILE.\n";
  } else {
    std::cout << "Using the weights in " << weights.string() << "\n";
  }

  the_mistake(Net(vgg, size), files, iterations);
  const auto [first, last] = the_fix(Net(vgg, size), files, iterations, out / "grams");
  repaint(vgg, first, last, steps, out / "repainted.png");
  lessons::set_exercises(
      "Predict how much an image leaks with --size 128, then run it.",
      "In part 1, go on fetching the layers, but feed each to a gram() that is built once.");
}

}  // namespace

int main(int argc, char** argv) {
  return lessons::run_lesson(argc, argv, kUsage,
                             {{"--weights", ""},
                              {"--images", ""},
                              {"--size", "64"},
                              {"--steps", "32"},
                              {"--iterations", ""},
                              {"--out", "style_features_out"}},
                             lesson);
}
