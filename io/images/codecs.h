// PNG and JPEG in memory. An image here is always uint8, [height, width, channels].
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/images/pixels.h"
#include "kiln/io/image.h"

namespace kiln::io {

// Refuses an image past the limit, before it is allocated.
Tensor allocate_image(std::int64_t height, std::int64_t width, int channels);

// An image as it is stored.
struct DecodedImage {
  Tensor pixels;
  std::string exif;  // Starts with kExifMark; empty if the file has none.
};
inline constexpr std::string_view kExifMark("Exif\0\0", 6);

// With the channels that the file has.
DecodedImage decode_png(std::string_view bytes);
IndexedImage decode_indexed_png(std::string_view bytes);
// `palette` has no value, or is uint8, [colours, 3 or 4].
std::string encode_png(const Tensor& image, const Tensor& palette);

// Grey if the file is or `grey` is set; else RGB.
DecodedImage decode_jpeg(std::string_view bytes, bool grey);

// The pixels as a viewer shows them. With no valid orientation in the EXIF data, that is as stored.
Tensor upright(const DecodedImage& image);

// As read_image().
Tensor decode_image(std::string_view bytes, const ReadImageOptions& options);

}  // namespace kiln::io
