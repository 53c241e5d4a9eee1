/// \file
/// Pooling, softmax, losses, normalization, dropout and the top k.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/operand.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of max_pool().
struct MaxPoolOptions {
  DataFormat data_format = DataFormat::kNHWC;  ///< The order of the dimensions.
  /// If set, it replaces `padding`. Each side must be less than the window.
  std::optional<ExplicitPadding> explicit_paddings{};
  std::string name{};  ///< The node's name.
};

/// The largest value in each window of `ksize`, for each channel of a batch of images. Padding is
/// never the largest. The gradient goes to the first of equal values.
Output max_pool(const Operand& value, Size2D ksize, Size2D strides, Padding padding,
                const MaxPoolOptions& options = {}, Location where = Location::here());

/// The options of avg_pool().
struct AvgPoolOptions {
  DataFormat data_format = DataFormat::kNHWC;  ///< The order of the dimensions.
  std::string name{};                          ///< The node's name.
};

/// The mean of each window of `ksize`, for each channel of a batch of images. Padding is not
/// counted.
Output avg_pool(const Operand& value, Size2D ksize, Size2D strides, Padding padding,
                const AvgPoolOptions& options = {}, Location where = Location::here());

/// The options of softmax(), log_softmax() and softmax_cross_entropy_with_logits().
struct SoftmaxOptions {
  int axis = -1;       ///< The axis of the classes. Any other than -1 needs a known rank.
  std::string name{};  ///< The result's name.
};

/// `exp(logits) / reduce_sum(exp(logits), axis)`, without overflow.
Output softmax(const Operand& logits, const SoftmaxOptions& options = {},
               Location where = Location::here());

/// `log(softmax(logits))`, without overflow or underflow.
Output log_softmax(const Operand& logits, const SoftmaxOptions& options = {},
                   Location where = Location::here());

/// The cross-entropy between the probabilities `labels` and `softmax(logits)`, in the shape of
/// `logits` without the axis of the classes. Both get gradients.
Output softmax_cross_entropy_with_logits(const Operand& labels, const Operand& logits,
                                         const SoftmaxOptions& options = {},
                                         Location where = Location::here());

/// The cross-entropy between the integer classes `labels` and `softmax(logits)`. `logits` has the
/// shape of `labels` and a last axis for the classes. A run refuses a label that is out of range.
Output sparse_softmax_cross_entropy_with_logits(const Operand& labels, const Operand& logits,
                                                const OpOptions& options = {},
                                                Location where = Location::here());

/// The cross-entropy between each of the probabilities `labels` and `sigmoid(logits)`, which has
/// the same shape, without overflow.
Output sigmoid_cross_entropy_with_logits(const Operand& labels, const Operand& logits,
                                         const OpOptions& options = {},
                                         Location where = Location::here());

/// The options of local_response_normalization().
struct LocalResponseNormalizationOptions {
  std::int64_t depth_radius = 5;  ///< The channels on each side that are summed.
  float bias = 1.0F;              ///< Added to the sum.
  float alpha = 1.0F;             ///< Scales the sum.
  float beta = 0.5F;              ///< The exponent.
  std::string name{};             ///< The node's name.
};

/// `input / pow(bias + alpha * sum, beta)` for NHWC images, where `sum` is that of the squares of
/// the neighbouring channels.
Output local_response_normalization(const Operand& input,
                                    const LocalResponseNormalizationOptions& options = {},
                                    Location where = Location::here());

/// The options of moments().
struct MomentsOptions {
  bool keepdims = false;  ///< Whether the axes stay, with size 1.
  std::string name{};     ///< The name of the nodes' scope.
};

/// The results of moments().
struct Moments {
  Output mean;      ///< The mean.
  Output variance;  ///< The mean of the squared distances from the mean.
};

/// The mean and variance of `x` over `axes`.
Moments moments(const Operand& x, const Operand& axes, const MomentsOptions& options = {},
                Location where = Location::here());

/// `(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`, with broadcasting. `offset`
/// and `scale` may be `std::nullopt`.
Output batch_normalization(const Operand& x, const Operand& mean, const Operand& variance,
                           const Operand& offset, const Operand& scale,
                           const Operand& variance_epsilon, const OpOptions& options = {},
                           Location where = Location::here());

/// The options of fused_batch_norm().
struct FusedBatchNormOptions {
  Operand mean = std::nullopt;      ///< The running mean. Inference needs it.
  Operand variance = std::nullopt;  ///< The running variance. Inference needs it.
  float epsilon = 0.001F;           ///< Added to the variance. At least 1.001e-5 is used.
  DataFormat data_format = DataFormat::kNHWC;  ///< The order of the dimensions.
  bool is_training = true;                     ///< Whether to use the batch's own statistics.
  /// In training, the batch's share of the returned statistics; the rest is `mean` and `variance`.
  float exponential_avg_factor = 1.0F;
  std::string name{};  ///< The node's name.
};

/// The results of fused_batch_norm().
struct FusedBatchNorm {
  Output y;         ///< The normalized images.
  Output mean;      ///< The new running mean; in inference, the one given.
  Output variance;  ///< The new running variance, with Bessel's correction; or the one given.
};

/// Normalizes each channel of a batch of images, then applies the vectors `scale` and `offset`. A
/// tensor of rank 5 has a depth before its height.
FusedBatchNorm fused_batch_norm(const Operand& x, const Operand& scale, const Operand& offset,
                                const FusedBatchNormOptions& options = {},
                                Location where = Location::here());

/// The options of dropout().
struct DropoutOptions {
  /// The shape of the random choices, which broadcasts to that of `x`. By default, the same.
  Operand noise_shape = std::nullopt;
  std::optional<std::int64_t> seed{};  ///< The op's seed. See kiln/ops/random.h.
  std::string name{};                  ///< The result's name.
};

/// Zeroes each element with the probability `rate`, in [0, 1), and divides the others by
/// `1 - rate`. Note that `rate` is not TensorFlow 1's `keep_prob`, but its complement.
Output dropout(const Operand& x, const Operand& rate, const DropoutOptions& options = {},
               Location where = Location::here());

/// The options of top_k().
struct TopKOptions {
  bool sorted = true;  ///< If false, the order of the results is unspecified.
  std::string name{};  ///< The node's name.
};

/// The results of top_k().
struct TopK {
  Output values;   ///< The largest values, in descending order.
  Output indices;  ///< Their int32 positions along the last axis.
};

/// The `k` largest values along the last axis. Of equal values, the earlier comes first. NaN counts
/// as larger than any number.
TopK top_k(const Operand& input, const Operand& k = 1, const TopKOptions& options = {},
           Location where = Location::here());

/// For each row of the matrix `predictions`, whether fewer than `k` classes score higher than the
/// class in `targets`. False if the target is out of range or the row is not finite.
Output in_top_k(const Operand& predictions, const Operand& targets, const Operand& k,
                const OpOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
