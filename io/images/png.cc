// Decoding and encoding PNG, with libpng.
#include <png.h>

#include <array>
#include <cstring>
#include <new>

#include "io/files/file.h"
#include "io/images/c_errors.h"
#include "io/images/codecs.h"

namespace kiln::io {
namespace {

constexpr png_byte kTextChunks[] = "tEXt\0zTXt\0iTXt";

[[noreturn]] void on_png_error(png_structp png, png_const_charp message) {
  static_cast<CErrors*>(png_get_error_ptr(png))->jump(message);
}

void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

void take_bytes(png_structp png, png_bytep out, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "it ends too soon");
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
}

void append_bytes(png_structp png, png_bytep bytes, std::size_t count) {
  try {
    static_cast<std::string*>(png_get_io_ptr(png))->append(bytes, bytes + count);
    return;
  } catch (const std::bad_alloc&) {
    // Reported below, because longjmp() may not leave a handler.
  }
  png_error(png, "out of memory");
}

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &errors_, on_png_error, ignore_warning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage read_colours() {
    read_header();
    attempt([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
    });
    return {.pixels = read_pixels(), .exif = read_exif()};
  }

  IndexedImage read_indexed() {
    read_header();
    require(png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE, "the image has no palette");
    const Tensor colours = palette();
    attempt([&] { png_set_packing(png_); });
    const Tensor pixels = read_pixels();
    return {.indices = pixels.reshaped({pixels.shape()[0], pixels.shape()[1]}), .palette = colours};
  }

 private:
  void attempt(FunctionRef<void()> calls) {
    const bool done = errors_.attempt(calls);
    require_intact(done, errors_.message());
  }

  void read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    attempt([&] {
      png_set_read_fn(png_, &rest_, take_bytes);
      // Text is of no use here, and a little of it can expand to gigabytes.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, kTextChunks, 3);
      png_read_info(png_, info_);
    });
  }

  Tensor read_pixels() {
    int passes = 0;
    attempt([&] {
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const std::int64_t height = png_get_image_height(png_, info_);
    Tensor image =
        allocate_image(height, png_get_image_width(png_, info_), png_get_channels(png_, info_));
    const std::size_t row_bytes = image.byte_size() / height;
    require_intact(png_get_rowbytes(png_, info_) == row_bytes, "its rows have an unexpected size");
    std::uint8_t* pixels = image.mutable_values<std::uint8_t>().data();
    attempt([&] {
      for (std::int64_t row = 0; row < passes * height; ++row) {
        png_read_row(png_, pixels + ((row % height) * row_bytes), nullptr);
      }
    });
    return image;
  }

  // The chunk may follow the pixels. Damage there is no error, since the pixels are whole.
  std::string read_exif() {
    errors_.attempt([&] { png_read_end(png_, info_); });
    png_uint_32 size = 0;
    png_bytep bytes = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &bytes) == 0) return {};
    return std::string(kExifMark).append(bytes, bytes + size);
  }

  Tensor palette() const {
    png_colorp colours = nullptr;
    int count = 0;
    png_get_PLTE(png_, info_, &colours, &count);
    png_bytep alphas = nullptr;
    int alpha_count = 0;
    png_get_tRNS(png_, info_, &alphas, &alpha_count, nullptr);
    Tensor table(DType::kUInt8, {count, alpha_count > 0 ? 4 : 3});
    std::uint8_t* out = table.mutable_values<std::uint8_t>().data();
    for (int i = 0; i < count; ++i) {
      for (const png_byte sample : {colours[i].red, colours[i].green, colours[i].blue}) {
        *out++ = sample;
      }
      if (alpha_count > 0) *out++ = i < alpha_count ? alphas[i] : 255;
    }
    return table;
  }

  CErrors errors_;
  std::string_view rest_;
  png_structp png_;
  png_infop info_;
};

void set_palette(png_structp png, png_infop info, const std::uint8_t* samples, int count,
                 int channels) {
  std::array<png_color, PNG_MAX_PALETTE_LENGTH> colours = {};
  std::array<png_byte, PNG_MAX_PALETTE_LENGTH> alphas = {};
  for (int i = 0; i < count; ++i, samples += channels) {
    colours[i] = {.red = samples[0], .green = samples[1], .blue = samples[2]};
    alphas[i] = samples[channels - 1];
  }
  png_set_PLTE(png, info, colours.data(), count);
  if (channels == 4) png_set_tRNS(png, info, alphas.data(), count, nullptr);
}

}  // namespace

DecodedImage decode_png(std::string_view bytes) { return PngReader(bytes).read_colours(); }

IndexedImage decode_indexed_png(std::string_view bytes) { return PngReader(bytes).read_indexed(); }

std::string encode_png(const Tensor& image, const Tensor& palette) {
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  const Shape& shape = image.shape();
  const auto* pixels = static_cast<const std::uint8_t*>(image.data());
  std::string bytes;
  CErrors errors;
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, &errors, on_png_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
  const bool done = info != nullptr && errors.attempt([&] {
    png_set_write_fn(png, &bytes, append_bytes, [](png_structp /*png*/) {});
    png_set_IHDR(png, info, shape[1], shape[0], 8,
                 palette.has_value() ? PNG_COLOR_TYPE_PALETTE : kColourTypes[shape[2] - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (palette.has_value()) {
      set_palette(png, info, static_cast<const std::uint8_t*>(palette.data()),
                  static_cast<int>(palette.shape()[0]), static_cast<int>(palette.shape()[1]));
    }
    png_write_info(png, info);
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      png_write_row(png, pixels + (row * shape[1] * shape[2]));
    }
    png_write_end(png, nullptr);
  });
  png_destroy_write_struct(&png, &info);
  require(done, "cannot encode an image of shape ", shape, ": ", errors.message());
  return bytes;
}

}  // namespace kiln::io
