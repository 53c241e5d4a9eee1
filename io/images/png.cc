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

  bool read_converted(int channels, bool keep_16_bits, AllocatePixels allocate) {
    read_header();
    const bool is_wide = keep_16_bits && png_get_bit_depth(png_, info_) == 16;
    if (channels == 0) channels = stored_channels();
    attempt([&] {
      convert_channels(channels);
      png_set_packing(png_);
      if (is_wide) {
        png_set_swap(png_);
      } else {
        png_set_strip_16(png_);
      }
    });
    read_rows(is_wide ? 2 : 1, [&](const ImageSize& size) {
      require_intact(size.channels == channels, "it does not convert to ", channels, " channels");
      return allocate(size);
    });
    attempt([&] { png_read_end(png_, info_); });
    return is_wide;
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

  bool has_transparent_colours() const { return png_get_valid(png_, info_, PNG_INFO_tRNS) != 0; }

  int stored_channels() const {
    if (png_get_color_type(png_, info_) != PNG_COLOR_TYPE_PALETTE)
      return png_get_channels(png_, info_);
    return has_transparent_colours() ? 4 : 3;
  }

  // Asks libpng for TensorFlow's conversions. An added alpha is the highest value of the file's
  // bit depth, even if that is below 8.
  void convert_channels(int channels) {
    const int type = png_get_color_type(png_, info_);
    const int depth = png_get_bit_depth(png_, info_);
    const bool has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0;
    if (channels % 2 == 1) {
      if (has_alpha || has_transparent_colours()) png_set_strip_alpha(png_);
    } else if (!has_alpha && has_transparent_colours()) {
      png_set_tRNS_to_alpha(png_);
    } else if (!has_alpha) {
      png_set_add_alpha(png_, (1U << depth) - 1, PNG_FILLER_AFTER);
    }

    if (type == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png_);
    if ((type & PNG_COLOR_MASK_COLOR) == 0) {
      if (depth < 8) png_set_expand_gray_1_2_4_to_8(png_);
      if (channels >= 3) png_set_gray_to_rgb(png_);
    } else if (channels < 3) {
      png_set_rgb_to_gray(png_, PNG_ERROR_ACTION_NONE, 0.299, 0.587);  // ITU-R BT.601's weights.
    }
  }

  void read_rows(int sample_bytes, AllocatePixels allocate) {
    int passes = 0;
    attempt([&] {
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const ImageSize size{.height = png_get_image_height(png_, info_),
                         .width = png_get_image_width(png_, info_),
                         .channels = png_get_channels(png_, info_)};
    require_pixel_limit(size);
    const auto row_bytes = static_cast<std::size_t>(size.width * size.channels * sample_bytes);
    require_intact(png_get_rowbytes(png_, info_) == row_bytes, "its rows have an unexpected size");
    std::uint8_t* pixels = allocate(size);
    attempt([&] {
      for (std::int64_t row = 0; row < passes * size.height; ++row) {
        png_read_row(png_, pixels + ((row % size.height) * row_bytes), nullptr);
      }
    });
  }

  Tensor read_pixels() {
    Tensor image;
    read_rows(1, [&](const ImageSize& size) {
      image = allocate_image(size.height, size.width, size.channels);
      return image.mutable_values<std::uint8_t>().data();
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

std::string write_png_bytes(const void* pixels, const Shape& shape, const Tensor& palette,
                            const PngEncoding& encoding) {
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
  const std::int64_t row_bytes = shape[1] * shape[2] * (encoding.bit_depth / 8);
  std::string bytes;
  CErrors errors;
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, &errors, on_png_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
  const bool done = info != nullptr && errors.attempt([&] {
    png_set_write_fn(png, &bytes, append_bytes, [](png_structp /*png*/) {});
    png_set_compression_level(png, encoding.compression);
    png_set_compression_mem_level(png, encoding.memory_level);
    png_set_IHDR(png, info, shape[1], shape[0], encoding.bit_depth,
                 palette.has_value() ? PNG_COLOR_TYPE_PALETTE : kColourTypes[shape[2] - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (palette.has_value()) {
      set_palette(png, info, static_cast<const std::uint8_t*>(palette.data()),
                  static_cast<int>(palette.shape()[0]), static_cast<int>(palette.shape()[1]));
    }
    png_write_info(png, info);
    png_set_swap(png);  // The file is big-endian.
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      png_write_row(png, static_cast<const png_byte*>(pixels) + (row * row_bytes));
    }
    png_write_end(png, nullptr);
  });
  png_destroy_write_struct(&png, &info);
  require(done, "cannot encode an image of shape ", shape, ": ", errors.message());
  return bytes;
}

}  // namespace

DecodedImage decode_png(std::string_view bytes) { return PngReader(bytes).read_colours(); }

IndexedImage decode_indexed_png(std::string_view bytes) { return PngReader(bytes).read_indexed(); }

bool decode_png_pixels(std::string_view bytes, int channels, bool keep_16_bits,
                       AllocatePixels allocate) {
  return PngReader(bytes).read_converted(channels, keep_16_bits, allocate);
}

std::string encode_png(const Tensor& image, const Tensor& palette) {
  return write_png_bytes(image.data(), image.shape(), palette, {});
}

std::string encode_png_pixels(const void* pixels, const Shape& shape, const PngEncoding& encoding) {
  return write_png_bytes(pixels, shape, Tensor(), encoding);
}

}  // namespace kiln::io
