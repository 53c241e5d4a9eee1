/// \file
/// Resizing and cropping batches of NHWC images, and choosing among boxes.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Where a resized image samples the original. By default, as in TensorFlow 1, pixel `i` is at
/// `i * old_size / new_size`. At most one of the two flags may be set.
struct ResizeOptions {
  bool align_corners = false;       ///< The corner pixels' centres coincide.
  bool half_pixel_centers = false;  ///< The images' edges coincide, as in TensorFlow 2.
  std::string name{};               ///< The node's name.
};

/// `images` at `size`, `{height, width}`, by linear interpolation. The result is float32.
Output resize_bilinear(const Operand& images, const Operand& size,
                       const ResizeOptions& options = {}, Location where = Location::here());

/// `images` at `size`, `{height, width}`, by taking the nearest pixel. The dtype stays.
Output resize_nearest_neighbor(const Operand& images, const Operand& size,
                               const ResizeOptions& options = {},
                               Location where = Location::here());

/// `images` at `size`, `{height, width}`, by cubic interpolation. The result is float32.
Output resize_bicubic(const Operand& images, const Operand& size, const ResizeOptions& options = {},
                      Location where = Location::here());

/// The options of resize_area().
struct ResizeAreaOptions {
  bool align_corners = false;  ///< The corner pixels' centres coincide.
  std::string name{};          ///< The node's name.
};

/// `images` at `size`, `{height, width}`, where each pixel is the mean of the area that it covers.
/// The result is float32.
Output resize_area(const Operand& images, const Operand& size,
                   const ResizeAreaOptions& options = {}, Location where = Location::here());

/// How crop_and_resize() samples.
enum class CropMethod : std::uint8_t {
  kBilinear,  ///< Linear interpolation.
  kNearest,   ///< The nearest pixel.
};

/// The options of crop_and_resize().
struct CropAndResizeOptions {
  CropMethod method = CropMethod::kBilinear;  ///< How to sample.
  float extrapolation_value = 0.0F;           ///< The value outside the image.
  std::string name{};                         ///< The node's name.
};

/// One float32 crop of `crop_size`, `{height, width}`, for each row `{y1, x1, y2, x2}` of `boxes`,
/// from the image that `box_indices` names. 0 and 1 are the centres of the first and last pixels;
/// with `y1 > y2` the crop is upside down.
Output crop_and_resize(const Operand& image, const Operand& boxes, const Operand& box_indices,
                       const Operand& crop_size, const CropAndResizeOptions& options = {},
                       Location where = Location::here());

/// The options of non_max_suppression() and non_max_suppression_padded().
struct NonMaxSuppressionOptions {
  /// A box is dropped if its intersection over union with a chosen one is above this, in [0, 1].
  Operand iou_threshold = 0.5F;
  /// Only boxes that score above this are chosen.
  Operand score_threshold = -std::numeric_limits<float>::infinity();
  std::string name{};  ///< The node's name.
};

/// The int32 indices of at most `max_output_size` of `boxes`, chosen in descending order of
/// `scores`, that overlap little. A box is a row `{y1, x1, y2, x2}` of two opposite corners.
Output non_max_suppression(const Operand& boxes, const Operand& scores,
                           const Operand& max_output_size,
                           const NonMaxSuppressionOptions& options = {},
                           Location where = Location::here());

/// The results of non_max_suppression_padded().
struct SelectedBoxes {
  Output selected_indices;  ///< The chosen indices, then zeros.
  Output valid_outputs;     ///< How many were chosen.
};

/// non_max_suppression() with exactly `max_output_size` indices, so that the shape is known.
SelectedBoxes non_max_suppression_padded(const Operand& boxes, const Operand& scores,
                                         const Operand& max_output_size,
                                         const NonMaxSuppressionOptions& options = {},
                                         Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
