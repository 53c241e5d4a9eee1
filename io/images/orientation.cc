// EXIF orientation. A camera stores the pixels as its sensor lies, and a tag from 1 to 8 that says
// how to turn or mirror them.
#include <libexif/exif-data.h>
#include <libexif/exif-utils.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "io/images/codecs.h"

namespace kiln::io {
namespace {

// How to read the stored pixels so that they come out upright.
struct Orientation {
  bool transposed = false;  // The stored rows become columns.
  bool from_bottom = false;
  bool from_right = false;
};

// For the tags 1 to 8.
constexpr std::array<Orientation, 8> kOrientations = {{
    {},
    {.from_right = true},
    {.from_bottom = true, .from_right = true},
    {.from_bottom = true},
    {.transposed = true},
    {.transposed = true, .from_bottom = true},
    {.transposed = true, .from_bottom = true, .from_right = true},
    {.transposed = true, .from_right = true},
}};

// 0 if there is none.
std::uint32_t orientation_tag(std::string_view exif) {
  if (exif.empty()) return 0;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  // Otherwise libexif adds and converts tags.
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(exif.data()), exif.size());
  // The first directory describes the image; the second, its thumbnail.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < exif_format_get_size(entry->format)) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_LONG) return exif_get_long(entry->data, order);
  return entry->format == EXIF_FORMAT_SHORT ? exif_get_short(entry->data, order) : 0;
}

Tensor reoriented(const Tensor& stored, Orientation orientation) {
  const Shape& shape = stored.shape();
  const std::int64_t channels = shape[2];
  const std::uint8_t* origin = stored.values<std::uint8_t>().data();
  std::int64_t down = shape[1] * channels;
  std::int64_t across = channels;
  if (orientation.from_bottom) {
    origin += (shape[0] - 1) * down;
    down = -down;
  }
  if (orientation.from_right) {
    origin += (shape[1] - 1) * across;
    across = -across;
  }
  if (orientation.transposed) std::swap(down, across);
  const std::int64_t height = shape[orientation.transposed ? 1 : 0];
  const std::int64_t width = shape[orientation.transposed ? 0 : 1];
  Tensor image = allocate_image(height, width, static_cast<int>(channels));
  std::uint8_t* to = image.mutable_values<std::uint8_t>().data();
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      to = std::copy_n(origin + ((y * down) + (x * across)), channels, to);
    }
  }
  return image;
}

}  // namespace

Tensor upright(const DecodedImage& image) {
  const std::uint32_t tag = orientation_tag(image.exif);
  if (tag <= 1 || tag > kOrientations.size()) return image.pixels;
  return reoriented(image.pixels, kOrientations[tag - 1]);
}

}  // namespace kiln::io
