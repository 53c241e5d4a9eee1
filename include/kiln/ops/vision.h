/// \file
/// More ops on NHWC images and boxes: colour, antialiased resizing, projective transforms, patches,
/// morphology, and the soft and batched forms of non-max suppression.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "kiln/operand.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Turns red, green and blue in [0, 1], along the last axis, into hue, saturation and value.
Output rgb_to_hsv(const Operand& images, const OpOptions& options = {},
                  Location where = Location::here());

/// The inverse of rgb_to_hsv(). A hue of 0 is red, 1/3 green and 2/3 blue.
Output hsv_to_rgb(const Operand& images, const OpOptions& options = {},
                  Location where = Location::here());

/// RGB `images` with the scalar `delta` added to each hue. A delta of 1 is a whole turn.
Output adjust_hue(const Operand& images, const Operand& delta, const OpOptions& options = {},
                  Location where = Location::here());

/// RGB `images` with each saturation multiplied by the scalar `factor`, and kept in [0, 1].
Output adjust_saturation(const Operand& images, const Operand& factor,
                         const OpOptions& options = {}, Location where = Location::here());

/// `(images - mean) * factor + mean`, with the mean of each channel of each image.
Output adjust_contrast(const Operand& images, const Operand& factor, const OpOptions& options = {},
                       Location where = Location::here());

/// How scale_and_translate() and resize_antialiased() weigh the pixels around a position.
enum class ResizeKernel : std::uint8_t {
  kLanczos1,       ///< Lanczos's, with a radius of 1.
  kLanczos3,       ///< Lanczos's, with a radius of 3: sharp, with a little ringing.
  kLanczos5,       ///< Lanczos's, with a radius of 5.
  kGaussian,       ///< A Gaussian with a standard deviation of half a pixel.
  kBox,            ///< The mean of the pixels whose centres are covered.
  kTriangle,       ///< Linear interpolation: `bilinear` in `tf.image.resize`.
  kKeysCubic,      ///< Keys's cubic: `bicubic` in `tf.image.resize`.
  kMitchellCubic,  ///< Mitchell and Netravali's cubic: softer, with less ringing.
};

/// The options of scale_and_translate().
struct ScaleAndTranslateOptions {
  ResizeKernel kernel = ResizeKernel::kLanczos3;  ///< How to weigh the pixels.
  bool antialias = true;                          ///< Widens the kernel when shrinking.
  std::string name{};                             ///< The node's name.
};

/// float32 images of `size`, in which the position `p` of `images` is at `p * scale + translation`.
/// All three are `{y, x}`. Pixels outside the original are 0.
Output scale_and_translate(const Operand& images, const Operand& size, const Operand& scale,
                           const Operand& translation, const ScaleAndTranslateOptions& options = {},
                           Location where = Location::here());

/// The options of resize_antialiased().
struct ResizeAntialiasedOptions {
  ResizeKernel kernel = ResizeKernel::kTriangle;  ///< How to weigh the pixels.
  std::string name{};                             ///< The result's name.
};

/// `images` at `size`, `{height, width}`, as `tf.image.resize` makes them with `antialias=True`.
/// The result is float32.
Output resize_antialiased(const Operand& images, const Operand& size,
                          const ResizeAntialiasedOptions& options = {},
                          Location where = Location::here());

/// How projective_transform() samples.
enum class Interpolation : std::uint8_t {
  kNearest,   ///< The nearest pixel.
  kBilinear,  ///< Linear interpolation.
};

/// What projective_transform() finds outside the row `a b c`.
enum class FillMode : std::uint8_t {
  kConstant,  ///< `k k | a b c | k k`, where `k` is the fill value.
  kReflect,   ///< `b a | a b c | c b`
  kWrap,      ///< `b c | a b c | a b`
  kNearest,   ///< `a a | a b c | c c`
};

/// The options of projective_transform().
struct ProjectiveTransformOptions {
  Interpolation interpolation = Interpolation::kBilinear;  ///< How to sample.
  FillMode fill_mode = FillMode::kConstant;                ///< What lies outside the image.
  Operand fill_value = 0.0F;                               ///< A float32 scalar.
  Operand output_shape = std::nullopt;  ///< `{height, width}`. By default, that of the images.
  std::string name{};                   ///< The node's name.
};

/// Rotates, shifts, shears or warps `images`. `transforms` has one row
/// `{a0, a1, a2, b0, b1, b2, c0, c1}`, or one for each image. The result's pixel (x, y) is the
/// original's at `(a0 x + a1 y + a2, b0 x + b1 y + b2) / (c0 x + c1 y + 1)`.
///
/// As in TensorFlow, the gradient is the inverse transform of the result's gradient. That is exact
/// for a shift with FillMode::kConstant, and otherwise an approximation.
Output projective_transform(const Operand& images, const Operand& transforms,
                            const ProjectiveTransformOptions& options = {},
                            Location where = Location::here());

/// The options of extract_image_patches(), dilation2d() and erosion2d().
struct SlidingWindowOptions {
  Size2D strides = 1;                 ///< The step from one window to the next.
  Size2D rates = 1;                   ///< The step between the pixels of one window.
  Padding padding = Padding::kValid;  ///< What the window does at the edges.
  std::string name{};                 ///< The result's name.
};

/// For each position of a window of `size`, its pixels, row by row, along the last axis. Padding is
/// zeros.
Output extract_image_patches(const Operand& images, Size2D size,
                             const SlidingWindowOptions& options = {},
                             Location where = Location::here());

/// The options of extract_volume_patches().
struct VolumePatchesOptions {
  std::array<std::int64_t, 3> strides = {1, 1, 1};  ///< The steps in depth, height and width.
  Padding padding = Padding::kValid;                ///< What the window does at the edges.
  std::string name{};                               ///< The node's name.
};

/// extract_image_patches() for NDHWC `volumes`, with a window of `{depth, height, width}`.
Output extract_volume_patches(const Operand& volumes, const std::array<std::int64_t, 3>& size,
                              const VolumePatchesOptions& options = {},
                              Location where = Location::here());

/// What extract_glimpse() finds outside an image. The noise is the same in every run.
enum class GlimpseNoise : std::uint8_t {
  kUniform,   ///< Noise spread evenly over the image's range of values.
  kGaussian,  ///< Noise with each channel's mean and variance, kept within its range.
  kZero,      ///< Zeros.
};

/// The options of extract_glimpse().
struct GlimpseOptions {
  bool centered = true;    ///< Offsets count from the image's centre.
  bool normalized = true;  ///< Offsets are fractions of the image; if centered, of half of it.
  GlimpseNoise noise = GlimpseNoise::kUniform;  ///< What lies outside the image.
  std::string name{};                           ///< The node's name.
};

/// A window of `size`, `{height, width}`, from each of the float32 `images`, at its row `{y, x}` of
/// `offsets`. That places the window's centre if the offsets are centered and normalized, and
/// otherwise its top left corner.
Output extract_glimpse(const Operand& images, const Operand& size, const Operand& offsets,
                       const GlimpseOptions& options = {}, Location where = Location::here());

/// Greyscale dilation: for each window and channel, the largest `pixel + filter`. The filter is
/// [height, width, channels]; with zeros, this is max pooling.
Output dilation2d(const Operand& images, const Operand& filter,
                  const SlidingWindowOptions& options = {}, Location where = Location::here());

/// Greyscale erosion: for each window and channel, the smallest `pixel - filter`, with the filter
/// turned by half a turn.
Output erosion2d(const Operand& images, const Operand& filter,
                 const SlidingWindowOptions& options = {}, Location where = Location::here());

/// The options of non_max_suppression_with_scores().
struct SoftSuppressionOptions {
  /// Without soft suppression, a box is dropped if its intersection over union with a chosen one is
  /// above this.
  Operand iou_threshold = 0.5F;
  /// Only boxes that score above this are chosen.
  Operand score_threshold = -std::numeric_limits<float>::infinity();
  /// Above 0, each chosen box multiplies the others' scores by `exp(-iou^2 / (2 sigma))`.
  Operand soft_nms_sigma = 0.0F;
  std::string name{};  ///< The node's name.
};

/// The results of non_max_suppression_with_scores().
struct ScoredBoxes {
  Output selected_indices;  ///< The chosen boxes' int32 indices.
  Output selected_scores;   ///< Their scores when they were chosen.
};

/// non_max_suppression(), which may be soft, with the scores of the chosen boxes.
ScoredBoxes non_max_suppression_with_scores(const Operand& boxes, const Operand& scores,
                                            const Operand& max_output_size,
                                            const SoftSuppressionOptions& options = {},
                                            Location where = Location::here());

/// The options of non_max_suppression_overlaps().
struct OverlapSuppressionOptions {
  /// A box is dropped if its overlap with a chosen one is above this.
  Operand overlap_threshold = 0.5F;
  /// Only boxes that score above this are chosen.
  Operand score_threshold = -std::numeric_limits<float>::infinity();
  std::string name{};  ///< The node's name.
};

/// non_max_suppression() for any shapes, given the square matrix of their `overlaps`.
Output non_max_suppression_overlaps(const Operand& overlaps, const Operand& scores,
                                    const Operand& max_output_size,
                                    const OverlapSuppressionOptions& options = {},
                                    Location where = Location::here());

/// The options of combined_non_max_suppression().
struct CombinedSuppressionOptions {
  /// A box is dropped if its intersection over union with a chosen one of its class is above this.
  Operand iou_threshold = 0.5F;
  /// Only boxes that score above this are chosen.
  Operand score_threshold = -std::numeric_limits<float>::infinity();
  bool pad_per_class = false;  ///< Pads only to as many boxes as all classes together may have.
  bool clip_boxes = true;      ///< Keeps the results' corners in [0, 1].
  std::string name{};          ///< The node's name.
};

/// The results of combined_non_max_suppression(), by falling score and padded with zeros.
struct Detections {
  Output boxes;             ///< [batch, max_total_size, 4]
  Output scores;            ///< [batch, max_total_size]
  Output classes;           ///< [batch, max_total_size], as float32.
  Output valid_detections;  ///< How many each image has.
};

/// non_max_suppression() for each class of each image, and then the best of all classes. `scores`
/// is [batch, boxes, classes]; `boxes` is [batch, boxes, classes or 1, 4].
Detections combined_non_max_suppression(const Operand& boxes, const Operand& scores,
                                        const Operand& max_output_size_per_class,
                                        const Operand& max_total_size,
                                        const CombinedSuppressionOptions& options = {},
                                        Location where = Location::here());

/// The options of draw_bounding_boxes().
struct DrawBoxesOptions {
  Operand colors = std::nullopt;  ///< A matrix whose rows the boxes take in turn.
  std::string name{};             ///< The node's name.
};

/// `images`, of 1, 3 or 4 channels, with the outlines of `boxes`, [batch, boxes, 4]. A box is
/// `{y1, x1, y2, x2}`, where 0 and 1 are the first and last pixels.
Output draw_bounding_boxes(const Operand& images, const Operand& boxes,
                           const DrawBoxesOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
