// Making Summary messages from plain values, as TensorFlow's summary ops make them.
//
// Each function appends to `summary`, and throws InvalidArgumentError for values that do not fit.
// Each check_ function is the part of that which shapes decide, and accepts unknown sizes.
#pragma once

#include <cstdint>
#include <string_view>

#include "io/tensorflow/format/summary.pb.h"
#include "kiln/tensor.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln::io {

inline constexpr DTypeSet kImageSummaryDTypes =
    DTypeSet::of({DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kFloat64});

void add_scalar_summary(tf::Summary& summary, std::string_view tag, float value);

// `values` are real numbers, of any shape, and must be finite.
void add_histogram_summary(tf::Summary& summary, std::string_view tag, const Tensor& values);

// The first `most` of `images`, [batch, height, width, 1 or 3 or 4], as PNGs. Floats are scaled to
// fill each image's range, and a pixel that is not finite gets `bad_color`, a uint8 vector.
void check_image_summary(const Shape& images, std::int64_t most, const Tensor& bad_color);
void add_image_summary(tf::Summary& summary, std::string_view tag, const Tensor& images,
                       std::int64_t most, const Tensor& bad_color);

// The first `most` of `clips`, float32 [batch, frames] or [batch, frames, channels], as WAV files.
void check_audio_summary(const Shape& clips, std::int64_t most);
void add_audio_summary(tf::Summary& summary, std::string_view tag, const Tensor& clips,
                       std::int64_t most, float sample_rate);

// Returns the new value, for the caller to give a tag or a node's name, and metadata.
tf::Summary::Value& add_tensor_summary(tf::Summary& summary, const Tensor& tensor);

// The values of all `serialized` summaries, in order. No tag may come twice.
void add_merged_summaries(tf::Summary& summary, std::span<const std::string_view> serialized);

}  // namespace kiln::io
