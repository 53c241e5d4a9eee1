// Decoding and encoding JPEG, with libjpeg.
// clang-format off: each of these three needs the one before it.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <new>
#include <vector>

#include "io/files/file.h"
#include "io/images/c_errors.h"
#include "io/images/codecs.h"

namespace kiln::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;  // XMP has the same one.
constexpr std::string_view kXmpMark("http://ns.adobe.com/xap/1.0/\0", 29);

// What libjpeg's callbacks share with their caller.
struct Client {
  CErrors errors;
  std::string_view exif;  // Points into the file's bytes.
};

template <class Struct>
Client& client_of(Struct* codec) {
  return *static_cast<Client*>(codec->client_data);
}

[[noreturn]] void on_jpeg_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message = {};
  codec->err->format_message(codec, message.data());
  client_of(codec).errors.jump(message.data());
}

// Files from cameras often cause harmless warnings, which are ignored. These three become errors,
// because libjpeg would go on to invent the missing pixels.
void on_message(j_common_ptr codec, int level) {
  const int code = codec->err->msg_code;
  if (level < 0 &&
      (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE)) {
    on_jpeg_error(codec);
  }
}

// One of libjpeg's two structs, with its errors turned into jumps.
template <class Struct>
struct Codec : Client {
  Codec() {
    state.err = jpeg_std_error(&manager);
    state.client_data = static_cast<Client*>(this);
    manager.error_exit = on_jpeg_error;
    manager.emit_message = on_message;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  Struct state = {};
  jpeg_error_mgr manager = {};
};

// Skips an APP1 segment, and notes the first that is EXIF; others hold XMP. jpeg_save_markers()
// would take quadratic time on a file with very many of them.
boolean note_exif(j_decompress_ptr codec) {
  const JOCTET* start = codec->src->next_input_byte;
  const std::string_view rest(reinterpret_cast<const char*>(start), codec->src->bytes_in_buffer);
  if (rest.size() < 2) client_of(codec).errors.jump("it ends too soon");
  const int length = std::max((start[0] << 8) | start[1], 2);  // It counts its own two bytes.
  const std::string_view segment = rest.substr(2, length - 2);
  std::string_view& exif = client_of(codec).exif;
  if (exif.empty() && segment.starts_with(kExifMark)) exif = segment;
  codec->src->skip_input_data(codec, length);
  return TRUE;
}

// Adobe's programs, which write most CMYK files, store each ink inverted.
void inks_to_rgb(const std::uint8_t* from, std::int64_t pixels, bool inverted, std::uint8_t* to) {
  const auto light = [inverted](int ink) { return inverted ? ink : 255 - ink; };
  for (std::int64_t i = 0; i < pixels; ++i, from += 4) {
    for (int c = 0; c < 3; ++c) *to++ = light(from[c]) * light(from[3]) / 255;
  }
}

Tensor cmyk_to_rgb(const Tensor& inks, bool inverted) {
  Tensor image = allocate_image(inks.shape()[0], inks.shape()[1], 3);
  inks_to_rgb(inks.values<std::uint8_t>().data(), inks.num_elements() / 4, inverted,
              image.mutable_values<std::uint8_t>().data());
  return image;
}

// Decodes as TensorFlow does. It ignores libjpeg's warnings, and has its own rules for a file that
// ends too soon.
class JpegOpReader : Codec<jpeg_decompress_struct> {
 public:
  JpegOpReader(std::string_view bytes, bool try_recover_truncated)
      : try_recover_truncated_(try_recover_truncated) {
    manager.emit_message = [](j_common_ptr /*codec*/, int /*level*/) {};
    progress_.progress_monitor = limit_scans;
    int status = JPEG_SUSPENDED;
    attempt([&] {
      jpeg_create_decompress(&state);
      jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      state.src->fill_input_buffer = on_end_of_file;
      state.src->skip_input_data = skip_bytes;
      state.progress = &progress_;
      state.mem->max_memory_to_use = kMaxCoefficientBytes;
      status = jpeg_read_header(&state, TRUE);
    });
    require_intact(status == JPEG_HEADER_OK, "it ends in its header");
  }

  ImageSize stored_size() const {
    return {
        .height = state.image_height, .width = state.image_width, .channels = state.num_components};
  }

  void read(int channels, const JpegDecoding& decoding, AllocatePixels allocate) {
    require_pixel_limit(stored_size());
    if (channels == 0) channels = std::min(state.num_components, 3);
    require_intact(channels != 2, "it has 2 channels");
    const bool has_inks = state.jpeg_color_space == JCS_CMYK || state.jpeg_color_space == JCS_YCCK;
    state.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    if (channels == 1) state.out_color_space = JCS_GRAYSCALE;
    state.do_fancy_upsampling = decoding.fancy_upscaling ? TRUE : FALSE;
    state.scale_num = 1;
    state.scale_denom = decoding.ratio;
    state.dct_method = decoding.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
    attempt([&] { jpeg_calc_output_dimensions(&state); });

    const CropWindow window = checked_window(decoding.crop);
    std::uint8_t* pixels =
        allocate({.height = window.height, .width = window.width, .channels = channels});
    const std::int64_t rows = read_rows(window, channels, pixels);
    require_intact(static_cast<float>(rows) / static_cast<float>(window.height) >=
                       std::min(1.0F, decoding.acceptable_fraction),
                   "it ends after ", rows, " of ", window.height, " rows");
    const std::int64_t row_bytes = window.width * channels;
    std::fill(pixels + (rows * row_bytes), pixels + (window.height * row_bytes), 0);
    if (state.output_scanline == state.output_height && !decoding.crop) {
      attempt([&] { jpeg_finish_decompress(&state); });
    }
  }

 private:
  // libjpeg holds a whole progressive image as coefficients, and passes over them for each scan.
  static constexpr int kMaxCoefficientBytes = 1 << 29;
  static constexpr int kMaxScans = 500;

  static void limit_scans(j_common_ptr codec) {
    if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxScans) {
      client_of(codec).errors.jump("it is past the limit of 500 scans");
    }
  }

  // libjpeg calls this in the middle of a block of pixels with that block's bytes still counted as
  // unread. Decoding then either stops, or goes on by reading them again. It would never get past
  // bytes that are all 0xff, which it takes for padding.
  static boolean on_end_of_file(j_decompress_ptr codec) {
    static constexpr std::array<JOCTET, 2> kEndMarker = {0xff, JPEG_EOI};
    auto& self = static_cast<JpegOpReader&>(client_of(codec));
    jpeg_source_mgr& source = *codec->src;
    if (!self.try_recover_truncated_) {
      if (source.bytes_in_buffer > 0) return FALSE;
      self.errors.jump("it ends too soon");
    }
    if (std::all_of(source.next_input_byte, source.next_input_byte + source.bytes_in_buffer,
                    [](JOCTET byte) { return byte == 0xff; })) {
      source.next_input_byte = kEndMarker.data();
      source.bytes_in_buffer = kEndMarker.size();
    }
    return TRUE;
  }

  static void skip_bytes(j_decompress_ptr codec, long count) {
    jpeg_source_mgr& source = *codec->src;
    const auto wanted = static_cast<std::size_t>(std::max(count, 0L));
    const std::size_t skipped = std::min(wanted, source.bytes_in_buffer);
    source.next_input_byte += skipped;
    source.bytes_in_buffer -= skipped;
    if (skipped < wanted) on_end_of_file(codec);
  }

  void attempt(FunctionRef<void()> calls) {
    if (errors.attempt(calls)) return;
    if (manager.msg_code == JERR_NO_BACKING_STORE) {
      throw ResourceExhaustedError("the JPEG image's coefficients are past the limit of 512 MiB");
    }
    throw_damaged(errors.message());
  }

  CropWindow checked_window(const std::optional<CropWindow>& crop) const {
    const std::int64_t height = state.output_height;
    const std::int64_t width = state.output_width;
    const CropWindow window = crop.value_or(CropWindow{.height = height, .width = width});
    require(window.top >= 0 && window.left >= 0 && window.height > 0 && window.width > 0 &&
                window.top + window.height <= height && window.left + window.width <= width,
            "Invalid JPEG data or crop window. A window of height ", window.height, " and width ",
            window.width, " at (", window.top, ", ", window.left,
            ") does not fit an image of height ", height, " and width ", width);
    return window;
  }

  // Returns how many of the window's rows the file has.
  std::int64_t read_rows(const CropWindow& window, int channels, std::uint8_t* pixels) {
    auto left = static_cast<JDIMENSION>(window.left);
    auto width = static_cast<JDIMENSION>(window.width);
    bool started = false;
    attempt([&] {
      started = jpeg_start_decompress(&state) != FALSE;
      if (started) jpeg_crop_scanline(&state, &left, &width);  // Moves `left` to a block's edge.
    });
    require_intact(started, "it ends too soon");

    std::vector<JSAMPLE> line(std::size_t{state.output_width} * state.output_components);
    const JSAMPLE* wanted = line.data() + ((window.left - left) * state.output_components);
    std::int64_t rows = 0;
    attempt([&] {
      JSAMPROW start = line.data();
      while (rows < window.height && jpeg_read_scanlines(&state, &start, 1) == 1) {
        if (state.output_scanline <= window.top) continue;
        std::uint8_t* row = pixels + (rows++ * window.width * channels);
        if (state.out_color_space == JCS_CMYK) {
          inks_to_rgb(wanted, window.width, state.saw_Adobe_marker != 0, row);
        } else {
          std::copy_n(wanted, window.width * channels, row);
        }
      }
    });
    return rows;
  }

  bool try_recover_truncated_;
  jpeg_progress_mgr progress_ = {};
};

void configure_encoder(jpeg_compress_struct& jpeg, const JpegEncoding& encoding) {
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, encoding.quality, TRUE);
  jpeg.optimize_coding = encoding.optimize_size ? TRUE : FALSE;
  jpeg.density_unit = encoding.density_unit;
  jpeg.X_density = encoding.x_density;
  jpeg.Y_density = encoding.y_density;
  if (encoding.progressive) jpeg_simple_progression(&jpeg);
  // Colour is halved by giving brightness, the first component, twice as many samples.
  if (!encoding.chroma_downsampling)
    jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
}

// Collects the encoder's output a block at a time.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr codec) { of(codec).keep(codec, 0); };
    empty_output_buffer = [](j_compress_ptr codec) -> boolean {
      of(codec).keep(codec, of(codec).block.size());
      return TRUE;
    };
    term_destination = [](j_compress_ptr codec) {
      of(codec).keep(codec, of(codec).block.size() - of(codec).free_in_buffer);
    };
  }

  static Destination& of(j_compress_ptr codec) { return *static_cast<Destination*>(codec->dest); }

  void keep(j_compress_ptr codec, std::size_t count) {
    next_output_byte = block.data();
    free_in_buffer = block.size();
    try {
      bytes.append(block.data(), block.data() + count);
      return;
    } catch (const std::bad_alloc&) {
      // Reported below, because longjmp() may not leave a handler.
    }
    client_of(codec).errors.jump("out of memory");
  }

  std::array<JOCTET, 4096> block = {};
  std::string bytes;
};

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes, bool grey) {
  Codec<jpeg_decompress_struct> codec;
  jpeg_decompress_struct& jpeg = codec.state;
  const auto attempt = [&](FunctionRef<void()> calls) {
    const bool done = codec.errors.attempt(calls);
    require_intact(done, codec.errors.message());
  };
  attempt([&] {
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_set_marker_processor(&jpeg, kExifMarker, note_exif);
    jpeg_read_header(&jpeg, TRUE);
    if (grey && jpeg.jpeg_color_space == JCS_YCbCr) jpeg.out_color_space = JCS_GRAYSCALE;
    jpeg_calc_output_dimensions(&jpeg);
  });
  require_intact(jpeg.output_components <= 4, "it has ", jpeg.output_components, " channels");
  Tensor image = allocate_image(jpeg.output_height, jpeg.output_width, jpeg.output_components);
  std::uint8_t* pixels = image.mutable_values<std::uint8_t>().data();
  const std::size_t row_bytes = std::size_t{jpeg.output_width} * jpeg.output_components;
  attempt([&] {
    jpeg_start_decompress(&jpeg);
    while (jpeg.output_scanline < jpeg.output_height) {
      JSAMPROW row = pixels + (jpeg.output_scanline * row_bytes);
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
  });
  if (jpeg.out_color_space == JCS_CMYK) image = cmyk_to_rgb(image, jpeg.saw_Adobe_marker != 0);
  return {.pixels = image, .exif = std::string(codec.exif)};
}

void decode_jpeg_pixels(std::string_view bytes, int channels, const JpegDecoding& decoding,
                        AllocatePixels allocate) {
  JpegOpReader(bytes, decoding.try_recover_truncated).read(channels, decoding, allocate);
}

ImageSize jpeg_size(std::string_view bytes) {
  return JpegOpReader(bytes, /*try_recover_truncated=*/false).stored_size();
}

std::string encode_jpeg_pixels(const void* pixels, const Shape& shape,
                               const JpegEncoding& encoding) {
  require(shape[0] <= JPEG_MAX_DIMENSION && shape[1] <= JPEG_MAX_DIMENSION,
          "a JPEG image's sides are limited to ", JPEG_MAX_DIMENSION, " pixels");
  // libjpeg only reads the rows, but does not say so.
  auto* samples = const_cast<JSAMPLE*>(static_cast<const JSAMPLE*>(pixels));
  const std::string xmp = std::string(kXmpMark) + encoding.xmp_metadata;
  Destination destination;
  Codec<jpeg_compress_struct> codec;
  jpeg_compress_struct& jpeg = codec.state;
  const bool done = codec.errors.attempt([&] {
    jpeg_create_compress(&jpeg);
    jpeg.dest = &destination;
    jpeg.image_height = shape[0];
    jpeg.image_width = shape[1];
    jpeg.input_components = static_cast<int>(shape[2]);
    jpeg.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    configure_encoder(jpeg, encoding);
    jpeg_start_compress(&jpeg, TRUE);
    if (!encoding.xmp_metadata.empty()) {
      jpeg_write_marker(&jpeg, kExifMarker, reinterpret_cast<const JOCTET*>(xmp.data()),
                        xmp.size());
    }
    while (jpeg.next_scanline < jpeg.image_height) {
      JSAMPROW row = samples + (jpeg.next_scanline * shape[1] * shape[2]);
      jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
  });
  require(done, "cannot encode an image of shape ", shape, ": ", codec.errors.message());
  return std::move(destination.bytes);
}

}  // namespace kiln::io
