// Decoding BMP: uncompressed, with 8, 24 or 32 bits a pixel. As in TensorFlow, the palette of an
// 8-bit file is not read, and its indices are taken as grey.
#include <cstdlib>

#include "io/files/bytes.h"
#include "io/images/pixels.h"

namespace kiln::io {

void decode_bmp_pixels(std::string_view bytes, int channels, AllocatePixels allocate) {
  require_intact(bytes.size() >= 32, "a BMP header has at least 32 bytes, not ", bytes.size());
  const std::int64_t start = number_at<std::uint32_t>(bytes, 10);
  const std::int64_t width = number_at<std::int32_t>(bytes, 18);
  const std::int64_t signed_height = number_at<std::int32_t>(bytes, 22);
  const int bits = number_at<std::uint16_t>(bytes, 28);
  const int stored = bits / 8;
  require(stored == 1 || stored == 3 || stored == 4,
          "Number of channels inherent in the image must be 1, 3 or 4, was ", stored, ". It has ",
          bits, " bits a pixel");
  require_intact(width > 0 && signed_height != 0, "its size is ", width, " x ", signed_height);
  const ImageSize size{.height = std::abs(signed_height),
                       .width = width,
                       .channels = channels == 0 ? stored : channels};
  require_pixel_limit(size);
  const std::int64_t row_bytes = ((stored * width) + 3) / 4 * 4;
  const std::int64_t expected = start + (row_bytes * size.height);
  require_intact(std::ssize(bytes) == expected, "its header asks for ", expected,
                 " bytes, but it has ", bytes.size());

  std::uint8_t* to = allocate(size);
  for (std::int64_t y = 0; y < size.height; ++y) {
    // The bottom row comes first, unless the height is negative.
    const std::int64_t row = signed_height < 0 ? y : size.height - 1 - y;
    const char* from = &bytes[start + (row * row_bytes)];
    for (std::int64_t x = 0; x < width; ++x, from += stored) {
      // Colours are stored as blue, green and red.
      for (int c = 0; c < size.channels && c < 3; ++c) *to++ = from[stored == 1 ? 0 : 2 - c];
      if (size.channels == 4) *to++ = stored == 4 ? static_cast<std::uint8_t>(from[3]) : 255;
    }
  }
}

}  // namespace kiln::io
