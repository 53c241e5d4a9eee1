// The summaries of images and audio, which hold PNG and WAV files.
#include <algorithm>
#include <cmath>
#include <span>
#include <type_traits>
#include <vector>

#include "io/images/pixels.h"
#include "io/tensorflow/summaries/summary.h"
#include "ops/extended/decoding/wav.h"
#include "runtime/base/check.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::io {
namespace {

// "tag/image/2"; without the number if there can be only one.
tf::Summary::Value& add_numbered_value(tf::Summary& summary, std::string_view tag,
                                       std::string_view kind, std::int64_t index,
                                       std::int64_t most) {
  tf::Summary::Value& added = *summary.add_value();
  added.set_tag(most > 1 ? cat(tag, "/", kind, "/", index) : cat(tag, "/", kind));
  return added;
}

// The map from an image's floats to [0, 255]. Zero stays black, or is grey if any is negative.
struct Brightness {
  Brightness(float lowest, float highest) : offset(lowest < 0 ? 128 : 0) {
    constexpr float kNearlyZero = 1e-6F;
    const float largest = std::max(-lowest, highest);
    if (largest >= kNearlyZero) scale = (lowest < 0 ? 127.0F : 255.0F) / largest;
  }

  float scale = 0;
  float offset;
};

template <class T>
std::vector<std::uint8_t> scaled_pixels(std::span<const T> image, std::size_t channels,
                                        std::span<const std::uint8_t> bad_color) {
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const auto is_good = [&](std::size_t first) {
    return std::ranges::all_of(image.subspan(first, channels),
                               [](T sample) { return std::isfinite(static_cast<Wide>(sample)); });
  };
  float lowest = 0;
  float highest = 0;
  for (std::size_t first = 0; first < image.size(); first += channels) {
    if (!is_good(first)) continue;
    for (const T sample : image.subspan(first, channels)) {
      lowest = std::min(lowest, static_cast<float>(sample));
      highest = std::max(highest, static_cast<float>(sample));
    }
  }
  // TensorFlow rounds each step to the image's own dtype.
  const auto rounded = [](Wide number) { return static_cast<Wide>(static_cast<T>(number)); };
  const Brightness brightness(lowest, highest);
  const Wide scale = rounded(brightness.scale);
  std::vector<std::uint8_t> pixels(image.size());
  for (std::size_t first = 0; first < image.size(); first += channels) {
    const bool good = is_good(first);
    for (std::size_t i = first; i < first + channels; ++i) {
      const Wide level = rounded(rounded(static_cast<Wide>(image[i]) * scale) + brightness.offset);
      pixels[i] = good ? static_cast<std::uint8_t>(level > 0 ? std::min<Wide>(level, 255) : 0)
                       : bad_color[i - first];
    }
  }
  return pixels;
}

std::string png_of(const Tensor& images, std::int64_t index, const Tensor& bad_color) {
  const Shape shape = sub_shape(images.shape(), 1, 4);
  const std::int64_t size = shape.num_elements();
  // TensorFlow gives zlib the most memory, which changes the bytes.
  const PngEncoding encoding{.memory_level = 9};
  return dispatch<kImageSummaryDTypes>(images.dtype(), [&]<class T>() {
    const std::span<const T> image = {images.values<T>().data() + (index * size),
                                      static_cast<std::size_t>(size)};
    if constexpr (std::is_same_v<T, std::uint8_t>) {
      return encode_png_pixels(image.data(), shape, encoding);
    } else {
      require(bad_color.num_elements() >= shape[2],
              "expected depth <= bad_color.size, got depth = ", shape[2],
              ", bad_color.size = ", bad_color.num_elements());
      const auto pixels = scaled_pixels(image, shape[2], bad_color.values<std::uint8_t>());
      return encode_png_pixels(pixels.data(), shape, encoding);
    }
  });
}

}  // namespace

void check_image_summary(const Shape& images, std::int64_t most, const Tensor& bad_color) {
  require(most >= 1, "max_images must be at least 1, but is ", most);
  require(bad_color.dtype() == DType::kUInt8 && bad_color.shape().rank() == 1,
          "bad_color must be a uint8 vector, but is ", bad_color.dtype(), " ", bad_color.shape());
  if (!images.has_rank()) return;
  require(images.rank() == 4 &&
              (images[3] == kAny || images[3] == 1 || images[3] == 3 || images[3] == 4),
          "Tensor must be 4-D with last dim 1, 3, or 4, not ", images);
  require(images[1] != 0 && images[2] != 0,
          "input tensor must have non-zero dims. Found: ", images);
}

void add_image_summary(tf::Summary& summary, std::string_view tag, const Tensor& images,
                       std::int64_t most, const Tensor& bad_color) {
  const Shape& shape = images.shape();
  check_image_summary(shape, most, bad_color);
  for (std::int64_t i = 0; i < std::min(most, shape[0]); ++i) {
    require_pixel_limit({.height = shape[1], .width = shape[2]});
    tf::Summary::Image& image = *add_numbered_value(summary, tag, "image", i, most).mutable_image();
    image.set_height(static_cast<std::int32_t>(shape[1]));
    image.set_width(static_cast<std::int32_t>(shape[2]));
    image.set_colorspace(static_cast<std::int32_t>(shape[3]));
    image.set_encoded_image_string(png_of(images, i, bad_color));
  }
}

void check_audio_summary(const Shape& clips, std::int64_t most) {
  require(most >= 1, "max_outputs must be at least 1, but is ", most);
  if (!clips.has_rank()) return;
  require(clips.rank() == 2 || clips.rank() == 3, "Tensor must be 3-D or 2-D, got: ", clips);
  check_wav_shape({clips[1], clips.rank() == 3 ? clips[2] : 1});
}

void add_audio_summary(tf::Summary& summary, std::string_view tag, const Tensor& clips,
                       std::int64_t most, float sample_rate) {
  const Shape& shape = clips.shape();
  check_audio_summary(shape, most);
  constexpr float kRateLimit = 0x1p32F;
  require(sample_rate > 0 && sample_rate < kRateLimit,
          "sample_rate must be > 0 and below 2^32, but is ", sample_rate);
  const std::int64_t whole_rate = std::max<std::int64_t>(std::llrint(sample_rate), 1);
  const std::int64_t channels = shape.rank() == 3 ? shape[2] : 1;
  const std::int64_t size = shape[1] * channels;
  for (std::int64_t i = 0; i < std::min(most, shape[0]); ++i) {
    tf::Summary::Audio& audio = *add_numbered_value(summary, tag, "audio", i, most).mutable_audio();
    audio.set_sample_rate(sample_rate);
    audio.set_num_channels(channels);
    audio.set_length_frames(shape[1]);
    audio.set_content_type("audio/wav");
    std::string& file = *audio.mutable_encoded_audio_string();
    file.resize(wav_file_bytes(size));
    write_wav(std::span(clips.values<float>().data() + (i * size), size), channels, whole_rate,
              file);
  }
}

}  // namespace kiln::io
