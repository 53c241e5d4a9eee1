/// \file
/// The convolutions of VGG19 (Simonyan and Zisserman, 2014) up to conv5_1, and their weights.
#pragma once

#include <kiln/io.h>
#include <kiln/kiln.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace lessons {

/// The net. It holds its weights as Tensors, so that any graph can have them as constants.
class Vgg19 {
 public:
  /// With seeded random weights.
  Vgg19() {
    namespace ops = kiln::ops;
    const kiln::Graph graph;
    std::vector<kiln::Output> kernels;
    for (const Layer& layer : layers_) {
      // This deviation keeps the activations at one scale from layer to layer.
      const double stddev = std::sqrt(2.0 / static_cast<double>(9 * layer.shape.known_size(2)));
      kernels.push_back(
          ops::random_normal(graph, layer.shape, {.stddev = stddev, .seed = std::ssize(kernels)}));
    }
    const std::vector<kiln::Tensor> values = kiln::Session(graph).run(kernels);
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      layers_[i].kernel = values[i];
      layers_[i].bias = kiln::Tensor(kiln::DType::kFloat32, {layers_[i].shape.known_size(3)});
    }
  }

  /// With the weights in a .npz under Keras's names ("block1_conv1/kernel" and "/bias"), or in a
  /// checkpoint under TF-Slim's ("vgg_19/conv1/conv1_1/weights" and "/biases").
  explicit Vgg19(const std::filesystem::path& file) : keras_(file.extension() == ".npz") {
    const kiln::NamedTensors tensors = keras_ ? kiln::read_npz(file) : kiln::read_checkpoint(file);
    const auto find = [&](const std::string& key, const kiln::Shape& shape) {
      const auto found = tensors.find(key);
      if (found == tensors.end()) throw kiln::NotFoundError(file.string() + ": has no " + key);
      if (found->second.shape() != shape) {
        throw kiln::InvalidArgumentError(file.string() + ": " + key + " is " +
                                         found->second.shape().to_string() + ", not " +
                                         shape.to_string());
      }
      return found->second.converted(kiln::DType::kFloat32);
    };
    for (Layer& layer : layers_) {
      const std::string block = std::to_string(layer.block);
      const std::string scope = keras_ ? "block" + block + "_conv" + std::to_string(layer.number)
                                       : "vgg_19/conv" + block + "/" + layer.name();
      layer.kernel = find(scope + (keras_ ? "/kernel" : "/weights"), layer.shape);
      layer.bias = find(scope + (keras_ ? "/bias" : "/biases"), {layer.shape.known_size(3)});
    }
  }

  /// Adds the net to the graph of `images`, which are float32 RGB from 0 to 255. Returns each
  /// layer's activations by name: "conv1_1" to "conv5_1".
  std::map<std::string, kiln::Output> operator()(const kiln::Output& images) const {
    namespace ops = kiln::ops;
    kiln::Output x = images - kiln::Tensor::of<float>({3}, {123.68F, 116.779F, 103.939F});
    if (keras_) x = ops::reverse(x, {3});  // Keras's weights expect the channels in BGR order.
    std::map<std::string, kiln::Output> activations;
    for (const Layer& layer : layers_) {
      if (layer.block > 1 && layer.number == 1) x = ops::max_pool(x, 2, 2, ops::Padding::kValid);
      x = ops::conv2d(x, layer.kernel, {.padding = ops::Padding::kSame});
      x = ops::relu(ops::bias_add(x, layer.bias), {.name = layer.name()});
      activations[layer.name()] = x;
    }
    return activations;
  }

 private:
  struct Layer {
    int block;
    int number;
    kiln::Shape shape;
    kiln::Tensor kernel{};
    kiln::Tensor bias{};

    std::string name() const {
      return "conv" + std::to_string(block) + "_" + std::to_string(number);
    }
  };

  bool keras_ = false;
  std::vector<Layer> layers_ = {
      {1, 1, {3, 3, 3, 64}},    {1, 2, {3, 3, 64, 64}},   {2, 1, {3, 3, 64, 128}},
      {2, 2, {3, 3, 128, 128}}, {3, 1, {3, 3, 128, 256}}, {3, 2, {3, 3, 256, 256}},
      {3, 3, {3, 3, 256, 256}}, {3, 4, {3, 3, 256, 256}}, {4, 1, {3, 3, 256, 512}},
      {4, 2, {3, 3, 512, 512}}, {4, 3, {3, 3, 512, 512}}, {4, 4, {3, 3, 512, 512}},
      {5, 1, {3, 3, 512, 512}}};
};

}  // namespace lessons
