// Decoding and encoding JPEG, with libjpeg.
// clang-format off: each of these three needs the one before it.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <new>

#include "io/files/file.h"
#include "io/images/c_errors.h"
#include "io/images/codecs.h"

namespace kiln::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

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
Tensor cmyk_to_rgb(const Tensor& inks, bool inverted) {
  Tensor image = allocate_image(inks.shape()[0], inks.shape()[1], 3);
  std::uint8_t* to = image.mutable_values<std::uint8_t>().data();
  const auto light = [inverted](int ink) { return inverted ? ink : 255 - ink; };
  const auto samples = inks.values<std::uint8_t>();
  for (const std::uint8_t* from = samples.begin(); from != samples.end(); from += 4) {
    for (int c = 0; c < 3; ++c) *to++ = light(from[c]) * light(from[3]) / 255;
  }
  return image;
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

std::string encode_jpeg(const Tensor& image, int quality) {
  const Shape& shape = image.shape();
  require(shape[0] <= JPEG_MAX_DIMENSION && shape[1] <= JPEG_MAX_DIMENSION,
          "a JPEG image's sides are limited to ", JPEG_MAX_DIMENSION, " pixels");
  // libjpeg only reads the rows, but does not say so.
  auto* pixels = const_cast<std::uint8_t*>(static_cast<const std::uint8_t*>(image.data()));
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
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, quality, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
    while (jpeg.next_scanline < jpeg.image_height) {
      JSAMPROW row = pixels + (jpeg.next_scanline * shape[1] * shape[2]);
      jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
  });
  require(done, "cannot encode an image of shape ", shape, ": ", codec.errors.message());
  return std::move(destination.bytes);
}

}  // namespace kiln::io
