// The public functions on images: choosing a codec, checking arguments and converting channels.
#include "kiln/io/image.h"

#include <algorithm>

#include "io/files/file.h"
#include "io/files/file_kind.h"
#include "io/images/codecs.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::io {
namespace {

// ITU-R BT.601's weights, in 256ths.
std::uint8_t luma(const std::uint8_t* rgb) {
  return ((77 * rgb[0]) + (150 * rgb[1]) + (29 * rgb[2]) + 128) >> 8;
}

// Converts among grey (1), grey and alpha (2), RGB (3) and RGBA (4). 0 keeps the channels.
Tensor with_channels(const Tensor& image, int channels) {
  const auto had = static_cast<int>(image.shape()[2]);
  if (channels == 0 || channels == had) return image;
  Tensor result = allocate_image(image.shape()[0], image.shape()[1], channels);
  std::uint8_t* to = result.mutable_values<std::uint8_t>().data();
  const auto pixels = image.values<std::uint8_t>();
  for (const std::uint8_t* from = pixels.begin(); from != pixels.end();
       from += had, to += channels) {
    if (channels < 3) {
      to[0] = had < 3 ? from[0] : luma(from);
    } else {
      for (int c = 0; c < 3; ++c) to[c] = from[had < 3 ? 0 : c];
    }
    if (channels % 2 == 0) to[channels - 1] = had % 2 == 0 ? from[had - 1] : 255;
  }
  return result;
}

// The tensor as uint8, [height, width, channels]. It may lack the channels, or be a batch of one.
// The shape [1, n, 3] could be either a row of RGB or a batch of one grey image, and is taken as
// the row.
Tensor as_image(const Tensor& tensor) {
  require(tensor.has_value(), "the image has no value");
  Shape shape = tensor.shape();
  if (shape.rank() == 4 && shape[0] == 1) shape = {shape[1], shape[2], shape[3]};
  if (shape.rank() == 3 && shape[0] == 1 && shape[2] > 4) shape = {shape[1], shape[2]};
  if (shape.rank() == 2) shape.push_back(1);
  require(shape.rank() == 3 && shape[2] <= 4 && tensor.num_elements() > 0,
          "an image has the shape [height, width, 1 to 4 channels], not ", tensor.shape());
  try {
    return tensor.converted(DType::kUInt8).reshaped(shape);
  } catch (InvalidArgumentError& error) {
    error.add_context("an image's values must be whole numbers from 0 to 255");
    throw;
  }
}

Tensor as_palette(const Tensor& palette, const Tensor& image) {
  if (!palette.has_value()) return palette;
  const Shape& shape = palette.shape();
  require(shape.rank() == 2 && shape[0] >= 1 && shape[0] <= 256 && (shape[1] == 3 || shape[1] == 4),
          "a palette has the shape [1 to 256 colours, 3 or 4], not ", shape);
  require(image.shape()[2] == 1, "an image with a palette has one channel, not ", image.shape()[2]);
  const int highest = std::ranges::max(image.values<std::uint8_t>());
  require(highest < shape[0], "the image has the index ", highest, ", but the palette has only ",
          shape[0], " colours");
  return palette.converted(DType::kUInt8);
}

}  // namespace

void require_pixel_limit(const ImageSize& size) {
  constexpr std::int64_t kMaxPixels = std::int64_t{1} << 28;
  if (size.height * size.width > kMaxPixels / size.frames) {
    throw ResourceExhaustedError(cat("an image of ", size.width, " x ", size.height,
                                     size.frames > 1 ? cat(" in ", size.frames, " frames") : "",
                                     " is past the limit of 2^28 pixels"));
  }
}

Tensor allocate_image(std::int64_t height, std::int64_t width, int channels) {
  require_pixel_limit({.height = height, .width = width});
  return TensorAccess::uninitialized(DType::kUInt8, {height, width, channels});
}

Tensor decode_image(std::string_view bytes, const ReadImageOptions& options) {
  const int channels = options.channels;
  require(channels >= 0 && channels <= 4, "channels must be from 0 to 4, not ", channels);
  const FileKind kind = kind_of(bytes);
  if (kind != FileKind::kPng && kind != FileKind::kJpeg) {
    throw_wrong_kind(bytes, "a PNG or JPEG image");
  }
  const DecodedImage image = kind == FileKind::kPng
                                 ? decode_png(bytes)
                                 : decode_jpeg(bytes, channels == 1 || channels == 2);
  return with_channels(options.apply_exif_orientation ? upright(image) : image.pixels, channels);
}

}  // namespace kiln::io

namespace kiln {

Tensor read_image(const std::filesystem::path& file, const ReadImageOptions& options) {
  return io::about_file(file, [&] { return io::decode_image(io::read_file(file), options); });
}

IndexedImage read_indexed_png(const std::filesystem::path& file) {
  return io::about_file(file, [&] {
    const std::string bytes = io::read_file(file);
    const io::FileKind kind = io::kind_of(bytes);
    require(kind != io::FileKind::kJpeg, "this is a JPEG image, which has no palette");
    if (kind != io::FileKind::kPng) io::throw_wrong_kind(bytes, "a PNG image");
    return io::decode_indexed_png(bytes);
  });
}

void write_png(const std::filesystem::path& file, const Tensor& image, const PngOptions& options) {
  io::about_file(file, [&] {
    const Tensor pixels = io::as_image(image);
    io::write_file(file, io::encode_png(pixels, io::as_palette(options.palette, pixels)));
  });
}

void write_jpeg(const std::filesystem::path& file, const Tensor& image,
                const JpegOptions& options) {
  io::about_file(file, [&] {
    const Tensor pixels = io::as_image(image);
    require(pixels.shape()[2] % 2 == 1, "a JPEG image has 1 or 3 channels, not ",
            pixels.shape()[2]);
    require(options.quality >= 0 && options.quality <= 100,
            "the quality must be from 0 to 100, not ", options.quality);
    io::write_file(
        file, io::encode_jpeg_pixels(pixels.data(), pixels.shape(), {.quality = options.quality}));
  });
}

}  // namespace kiln
