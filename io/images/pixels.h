// The codecs as the ops use them: with TensorFlow's conversions, on memory that the caller owns.
// Damaged data gets a DataLossError.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/shape.h"
#include "runtime/base/function_ref.h"

namespace kiln::io {

struct ImageSize {
  std::int64_t frames = 1;
  std::int64_t height = 0;
  std::int64_t width = 0;
  int channels = 0;

  std::int64_t samples() const { return frames * height * width * channels; }
};

// Throws ResourceExhaustedError for more than 2^28 pixels in all frames together.
void require_pixel_limit(const ImageSize& size);

// A decoder calls this once, with a size within the limit, for the memory that it will fill.
using AllocatePixels = FunctionRef<std::uint8_t*(const ImageSize&)>;

struct CropWindow {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
};

// The attributes of DecodeJpeg.
struct JpegDecoding {
  int ratio = 1;
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  bool try_recover_truncated = false;
  float acceptable_fraction = 1;
  std::optional<CropWindow> crop{};
};

// In each decoder, 0 channels means those of the file.
void decode_jpeg_pixels(std::string_view bytes, int channels, const JpegDecoding& decoding,
                        AllocatePixels allocate);
// Returns whether it wrote samples of 16 bits, which it does if the file has them and
// `keep_16_bits` is set. The memory must then have room for them.
bool decode_png_pixels(std::string_view bytes, int channels, bool keep_16_bits,
                       AllocatePixels allocate);
// Always RGB.
void decode_gif_pixels(std::string_view bytes, bool all_frames, AllocatePixels allocate);
void decode_bmp_pixels(std::string_view bytes, int channels, AllocatePixels allocate);

// From the header alone. A CMYK file has 4 channels.
ImageSize jpeg_size(std::string_view bytes);

// The defaults are libjpeg's.
struct JpegEncoding {
  int quality = 75;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  int density_unit = 0;  // 0 for none, 1 for inches, 2 for centimetres.
  int x_density = 1;
  int y_density = 1;
  std::string xmp_metadata{};
};

struct PngEncoding {
  int bit_depth = 8;
  int compression = -1;  // zlib's level.
  int memory_level = 8;  // zlib's too.
};

// `shape` is [height, width, channels].
std::string encode_jpeg_pixels(const void* pixels, const Shape& shape,
                               const JpegEncoding& encoding);
std::string encode_png_pixels(const void* pixels, const Shape& shape, const PngEncoding& encoding);

}  // namespace kiln::io
