/// \file
/// Summaries for TensorBoard. Each op gives a scalar string, the bytes of TensorFlow's Summary
/// message, and touches no file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// One value for each of the real numbers `values`, under its string in `tags`, of the same shape.
Output scalar_summary(const Operand& tags, const Operand& values, const OpOptions& options = {},
                      Location where = Location::here());

/// A histogram of real numbers of any shape. A run fails if one is NaN or infinite.
Output histogram_summary(const Operand& tag, const Operand& values, const OpOptions& options = {},
                         Location where = Location::here());

/// The options of image_summary().
struct ImageSummaryOptions {
  std::int64_t max_images = 3;  ///< How many of the batch to take.
  /// The samples of a pixel that is not finite.
  std::vector<std::uint8_t> bad_color = {255, 0, 0, 255};
  std::string name{};  ///< The node's name.
};

/// The first of `images`, [batch, height, width, 1 or 3 or 4], as PNGs. uint8 is taken as it is.
/// Floats are scaled so that each image's largest is 255, or around 128 if any is negative.
Output image_summary(const Operand& tag, const Operand& images,
                     const ImageSummaryOptions& options = {}, Location where = Location::here());

/// The options of audio_summary().
struct AudioSummaryOptions {
  std::int64_t max_outputs = 3;  ///< How many of the batch to take.
  std::string name{};            ///< The node's name.
};

/// The first of `clips`, float32 [batch, frames] or [batch, frames, channels] in [-1, 1], as WAVs.
Output audio_summary(const Operand& tag, const Operand& clips, const Operand& sample_rate,
                     const AudioSummaryOptions& options = {}, Location where = Location::here());

/// A whole tensor. `metadata` is a string with the bytes of a SummaryMetadata, and may be empty.
Output tensor_summary(const Operand& tag, const Operand& tensor, const Operand& metadata,
                      const OpOptions& options = {}, Location where = Location::here());

/// One summary with the values of all `summaries`. A run fails if two have the same tag.
Output merge_summary(const OperandList& summaries, const OpOptions& options = {},
                     Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
