/// \file
/// Layers: functions that get their weights with get_variable(), under the names and in the layouts
/// that Keras gives them, and apply them. Activations are ops: `ops::relu(layers::dense(x, 10))`.
///
/// A layer's `name` is the scope of its variables ("hidden/kernel"). Without one, the layers of a
/// kind are "dense", "dense_1" and so on, counted afresh each time a VariableScope is opened: so
/// calling a function again, in a scope that allows reuse, shares its weights.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/initializers.h"
#include "kiln/layers/attention.h"
#include "kiln/layers/recurrent.h"
#include "kiln/operand.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::layers {

/// The options of dense().
struct DenseOptions {
  bool use_bias = true;              ///< Whether there is a "bias".
  Initializer kernel_initializer{};  ///< By default, glorot_uniform().
  Initializer bias_initializer{};    ///< By default, zeros.
  bool trainable = true;             ///< Whether optimizers update the weights by default.
  std::string name{};                ///< The layer's name.
};

/// `inputs * kernel + bias` along the last axis, whose size must be known. `inputs` has any rank
/// from 1 up, and the result has `units` in place of that size.
Output dense(const Output& inputs, std::int64_t units, const DenseOptions& options = {},
             Location where = Location::here());

/// The options of conv2d() and conv2d_transpose().
struct Conv2DOptions {
  ops::Size2D strides = 1;                               ///< The distance between windows.
  ops::Padding padding = ops::Padding::kValid;           ///< What happens at the edges.
  ops::DataFormat data_format = ops::DataFormat::kNHWC;  ///< Of the inputs and the result.
  ops::Size2D dilations = 1;                             ///< The distance between a window's taps.
  bool use_bias = true;                                  ///< Whether there is a "bias".
  Initializer kernel_initializer{};                      ///< By default, glorot_uniform().
  Initializer bias_initializer{};                        ///< By default, zeros.
  bool trainable = true;  ///< Whether optimizers update the weights by default.
  std::string name{};     ///< The layer's name.
};

/// ops::conv2d() with a "kernel", plus a bias. The number of input channels must be known.
Output conv2d(const Output& inputs, std::int64_t filters, ops::Size2D kernel_size,
              const Conv2DOptions& options = {}, Location where = Location::here());

/// ops::conv2d_transpose() with a "kernel" of `[height, width, filters, channels]`, plus a bias.
/// The result is `strides` times as high and wide as the input. With Padding::kValid it also has
/// the pixels by which the dilated kernel is larger than a stride.
Output conv2d_transpose(const Output& inputs, std::int64_t filters, ops::Size2D kernel_size,
                        const Conv2DOptions& options = {}, Location where = Location::here());

/// The options of depthwise_conv2d().
struct DepthwiseConv2DOptions {
  ops::Size2D strides = 1;                               ///< The distance between windows.
  ops::Padding padding = ops::Padding::kValid;           ///< What happens at the edges.
  std::int64_t depth_multiplier = 1;                     ///< The channels that each one makes.
  ops::DataFormat data_format = ops::DataFormat::kNHWC;  ///< Of the inputs and the result.
  ops::Size2D dilations = 1;                             ///< The distance between a window's taps.
  bool use_bias = true;                                  ///< Whether there is a "bias".
  Initializer kernel_initializer{};                      ///< By default, glorot_uniform().
  Initializer bias_initializer{};                        ///< By default, zeros.
  bool trainable = true;  ///< Whether optimizers update the weights by default.
  std::string name{};     ///< The layer's name.
};

/// ops::depthwise_conv2d() with a "kernel" of `[height, width, channels, depth_multiplier]`, plus a
/// bias.
Output depthwise_conv2d(const Output& inputs, ops::Size2D kernel_size,
                        const DepthwiseConv2DOptions& options = {},
                        Location where = Location::here());

/// The options of batch_normalization().
struct BatchNormalizationOptions {
  /// Whether to use the batch's own statistics: a bool, or a bool scalar that each run decides. A
  /// bool makes for faster kernels, so consider calling the model twice, with shared weights.
  Operand training = false;
  int axis = -1;                    ///< The axis of the channels, whose size must be known.
  double momentum = 0.99;           ///< The share of the moving statistics that an update keeps.
  double epsilon = 0.001;           ///< Added to the variance.
  bool center = true;               ///< Whether there is an offset, "beta".
  bool scale = true;                ///< Whether there is a factor, "gamma".
  Initializer beta_initializer{};   ///< By default, zeros.
  Initializer gamma_initializer{};  ///< By default, ones.
  bool trainable = true;            ///< Whether optimizers update beta and gamma by default.
  std::string name{};               ///< The layer's name.
};

/// Normalizes each channel: in training by the batch's mean and variance, and otherwise by
/// "moving_mean" and "moving_variance". The nodes that update those go to collections::kUpdateOps;
/// run them with each training step. They change nothing in a run where `training` is false.
Output batch_normalization(const Output& inputs, const BatchNormalizationOptions& options = {},
                           Location where = Location::here());

/// The options of layer_normalization().
struct LayerNormalizationOptions {
  std::vector<int> axes = {-1};     ///< The axes to normalize over, whose sizes must be known.
  double epsilon = 0.001;           ///< Added to the variance.
  bool center = true;               ///< Whether there is an offset, "beta".
  bool scale = true;                ///< Whether there is a factor, "gamma".
  Initializer beta_initializer{};   ///< By default, zeros.
  Initializer gamma_initializer{};  ///< By default, ones.
  bool trainable = true;            ///< Whether optimizers update beta and gamma by default.
  std::string name{};               ///< The layer's name.
};

/// Normalizes each example by its own mean and variance over `axes`, then applies "gamma" and
/// "beta", which have the sizes of those axes.
Output layer_normalization(const Output& inputs, const LayerNormalizationOptions& options = {},
                           Location where = Location::here());

/// The options of dropout().
struct DropoutOptions {
  Operand training = false;  ///< Whether to drop: a bool, or a bool scalar that each run decides.
  Operand noise_shape = std::nullopt;  ///< See ops::DropoutOptions.
  std::optional<std::int64_t> seed{};  ///< The op's seed. See kiln/ops/random.h.
  std::string name{};                  ///< The result's name.
};

/// ops::dropout() in training, and otherwise `inputs` as they are.
Output dropout(const Output& inputs, const Operand& rate, const DropoutOptions& options = {},
               Location where = Location::here());

/// The options of embedding().
struct EmbeddingOptions {
  DType dtype = DType::kFloat32;  ///< Of the table.
  Initializer initializer{};      ///< By default, uniform in [-0.05, 0.05).
  bool trainable = true;          ///< Whether optimizers update the table by default.
  std::string name{};             ///< The layer's name.
};

/// For each of the integers `ids`, that row of the table "embeddings", of `[input_dim,
/// output_dim]`. The table's gradient is sparse.
Output embedding(const Output& ids, std::int64_t input_dim, std::int64_t output_dim,
                 const EmbeddingOptions& options = {}, Location where = Location::here());

/// `inputs` as a matrix with one row for each index of its first axis. Its rank must be known.
Output flatten(const Output& inputs, const ops::OpOptions& options = {},
               Location where = Location::here());

}  // namespace kiln::layers

#pragma GCC visibility pop
