/// \file
/// Ops that decode and encode images in the graph, with TensorFlow's pixels. Unlike read_image(),
/// they ignore EXIF orientation. A decoder takes a file's bytes as a scalar string, and gives
/// `[height, width, channels]`. It refuses more than 2^28 pixels.
#pragma once

#include <cstdint>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of decode_image().
struct DecodeImageOptions {
  int channels = 0;             ///< 1 for grey, 3 for RGB, 4 for RGBA; 0 keeps those of the file.
  DType dtype = DType::kUInt8;  ///< uint8, uint16, or float32 from 0 to 1.
  /// Whether a GIF gives `[frames, height, width, 3]`, or only its first frame.
  bool expand_animations = true;
  std::string name{};  ///< The node's name.
};

/// Decodes a JPEG, PNG, GIF or BMP image.
Output decode_image(const Operand& contents, const DecodeImageOptions& options = {},
                    Location where = Location::here());

/// How a JPEG decoder computes the inverse cosine transform.
enum class DctMethod : std::uint8_t {
  kIntegerFast,      ///< TensorFlow's default.
  kIntegerAccurate,  ///< The default of read_image() and of most other programs.
};

/// The options of decode_jpeg() and decode_and_crop_jpeg().
struct DecodeJpegOptions {
  int channels = 0;             ///< 1 for grey, 3 for RGB; 0 keeps those of the file.
  int ratio = 1;                ///< Shrinks the image by 1, 2, 4 or 8, which is faster.
  bool fancy_upscaling = true;  ///< Interpolates the colour planes, in place of repeating them.
  bool try_recover_truncated = false;  ///< Makes up the rest of a file that is cut short.
  /// Otherwise, the share of the rows that such a file must have. The others are black.
  float acceptable_fraction = 1.0F;
  DctMethod dct_method = DctMethod::kIntegerFast;  ///< Trades accuracy for speed.
  std::string name{};                              ///< The node's name.
};

/// Decodes a JPEG image to uint8. It also takes a PNG, or a GIF with one frame.
Output decode_jpeg(const Operand& contents, const DecodeJpegOptions& options = {},
                   Location where = Location::here());

/// Decodes only the int32 `crop_window`, `{top, left, height, width}`, of a JPEG image.
Output decode_and_crop_jpeg(const Operand& contents, const Operand& crop_window,
                            const DecodeJpegOptions& options = {},
                            Location where = Location::here());

/// The options of extract_jpeg_shape().
struct ExtractJpegShapeOptions {
  DType output_type = DType::kInt32;  ///< int32 or int64.
  std::string name{};                 ///< The node's name.
};

/// `{height, width, channels}`, from a JPEG image's header alone.
Output extract_jpeg_shape(const Operand& contents, const ExtractJpegShapeOptions& options = {},
                          Location where = Location::here());

/// The options of decode_png().
struct DecodePngOptions {
  int channels = 0;             ///< 1 for grey, 3 for RGB, 4 for RGBA; 0 keeps those of the file.
  DType dtype = DType::kUInt8;  ///< uint8 or uint16.
  std::string name{};           ///< The node's name.
};

/// Decodes a PNG image. It also takes a JPEG, or a GIF with one frame.
Output decode_png(const Operand& contents, const DecodePngOptions& options = {},
                  Location where = Location::here());

/// Decodes a GIF image to uint8, `[frames, height, width, 3]`. It also takes a JPEG or a PNG.
Output decode_gif(const Operand& contents, const OpOptions& options = {},
                  Location where = Location::here());

/// The options of decode_bmp().
struct DecodeBmpOptions {
  int channels = 0;    ///< 3 for RGB, 4 for RGBA; 0 keeps those of the file.
  std::string name{};  ///< The node's name.
};

/// Decodes an uncompressed BMP image of 8, 24 or 32 bits a pixel to uint8.
Output decode_bmp(const Operand& contents, const DecodeBmpOptions& options = {},
                  Location where = Location::here());

/// The options of encode_png().
struct EncodePngOptions {
  int compression = -1;  ///< zlib's level, from 0 to 9; -1 is its default.
  std::string name{};    ///< The node's name.
};

/// A string for each uint8 or uint16 image in `[..., height, width, 1 to 4 channels]`.
Output encode_png(const Operand& image, const EncodePngOptions& options = {},
                  Location where = Location::here());

/// The length in which a JPEG file states its pixel density.
enum class DensityUnit : std::uint8_t {
  kInch,        ///< Pixels per inch.
  kCentimeter,  ///< Pixels per centimetre.
};

/// The options of encode_jpeg().
struct EncodeJpegOptions {
  int quality = 95;                 ///< From 0 to 100.
  bool progressive = false;         ///< Stores a coarse image first, and then its details.
  bool optimize_size = false;       ///< Takes longer to make a smaller file of the same pixels.
  bool chroma_downsampling = true;  ///< Stores colour at half the resolution.
  DensityUnit density_unit = DensityUnit::kInch;  ///< The unit of the next two.
  int x_density = 300;                            ///< Pixels across in one unit.
  int y_density = 300;                            ///< Pixels down in one unit.
  std::string xmp_metadata{};                     ///< XMP to store in the file, unless empty.
  std::string name{};                             ///< The node's name.
};

/// A scalar string for a uint8 image, `[height, width, 1 or 3 channels]`.
Output encode_jpeg(const Operand& image, const EncodeJpegOptions& options = {},
                   Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
