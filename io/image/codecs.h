// PNG and JPEG in memory. An image here is always uint8, [height, width, channels].
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/io/image.h"

namespace kiln::io {

// Refuses an image past the limit, before it is allocated.
Tensor allocate_image(std::int64_t height, std::int64_t width, int channels);

// With the channels that the file has.
Tensor decode_png(std::string_view bytes);
IndexedImage decode_indexed_png(std::string_view bytes);
// `palette` has no value, or is uint8, [colours, 3 or 4].
std::string encode_png(const Tensor& image, const Tensor& palette);

// Grey if the file is or `grey` is set; else RGB.
Tensor decode_jpeg(std::string_view bytes, bool grey);
std::string encode_jpeg(const Tensor& image, int quality);

// As read_image().
Tensor decode_image(std::string_view bytes, int channels);

}  // namespace kiln::io
