// The ops that decode an image. They share one kernel, which tells the format from the bytes, so
// that, as in TensorFlow, DecodeJpeg, DecodePng and DecodeGif each take all three formats.
#include <cstring>
#include <utility>

#include "io/files/file.h"
#include "io/images/pixels.h"
#include "kiln/io/image_codecs.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

enum class Decoder : std::uint8_t { kJpeg, kCroppedJpeg, kPng, kGif, kBmp, kAnyImage };
enum class ImageFormat : std::uint8_t { kJpeg, kPng, kGif, kBmp };

struct ImageDecoding {
  Decoder decoder = Decoder::kAnyImage;
  int channels = 0;
  DType dtype = DType::kUInt8;
  bool expand_animations = true;
  io::JpegDecoding jpeg{};
};

io::JpegDecoding jpeg_decoding_of(const Attrs& attrs) {
  const std::int64_t ratio = attrs.get_int("ratio");
  require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8, "ratio must be 1, 2, 4, or 8, got ",
          ratio);
  return {
      .ratio = static_cast<int>(ratio),
      .fancy_upscaling = attrs.get_bool("fancy_upscaling"),
      .accurate_dct = choice_attr(attrs, "dct_method", {"", "INTEGER_FAST", "INTEGER_ACCURATE"}) ==
                      "INTEGER_ACCURATE",
      .try_recover_truncated = attrs.get_bool("try_recover_truncated"),
      .acceptable_fraction = attrs.get_float("acceptable_fraction")};
}

ImageDecoding decoding_of(const OpContext& context) {
  const Attrs& attrs = context.attrs();
  const auto decoder = std::any_cast<Decoder>(context.op().data);
  const std::int64_t channels = decoder == Decoder::kGif ? 3 : attrs.get_int("channels");
  require(channels == 0 || channels == 1 || channels == 3 || channels == 4,
          "`channels` must be 0, 1, 3 or 4 but got ", channels);
  ImageDecoding decoding{.decoder = decoder, .channels = static_cast<int>(channels)};
  constexpr DTypeSet kPngDTypes = DTypeSet::of({DType::kUInt8, DType::kUInt16});
  if (decoder == Decoder::kJpeg || decoder == Decoder::kCroppedJpeg) {
    decoding.jpeg = jpeg_decoding_of(attrs);
  } else if (decoder == Decoder::kPng) {
    decoding.dtype = attrs.get_dtype("dtype");
    require_dtype(decoding.dtype, kPngDTypes);
  } else if (decoder == Decoder::kAnyImage) {
    decoding.dtype = attrs.get_dtype("dtype");
    require_dtype(decoding.dtype, kPngDTypes | DTypeSet::of({DType::kFloat32}));
    decoding.expand_animations = attrs.get_bool("expand_animations");
  }
  return decoding;
}

void infer_decoded_image(InferContext& context) {
  const ImageDecoding decoding = decoding_of(context);
  with_rank(context.shape(0), 0, "contents");
  if (decoding.decoder == Decoder::kCroppedJpeg) {
    merge_shapes(context.shape(1), {4}, "the shape of crop_window and [4]");
  }
  Shape shape = {kAny, kAny, decoding.channels == 0 ? kAny : decoding.channels};
  if (decoding.decoder == Decoder::kGif) shape = concat_shapes({kAny}, shape);
  if (decoding.decoder == Decoder::kAnyImage && decoding.expand_animations)
    shape = Shape::unknown();
  context.add_output(decoding.dtype, shape);
}

ImageFormat format_of(std::string_view bytes) {
  require(!bytes.empty(), "Input is empty. It should hold the bytes of an image file");
  if (bytes.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return ImageFormat::kPng;
  if (bytes.starts_with("GIF8")) return ImageFormat::kGif;
  if (bytes.starts_with("BM")) return ImageFormat::kBmp;
  fail("Unknown image file format. The bytes begin with ", io::quote(bytes.substr(0, 16)),
       ", and are not JPEG, PNG, GIF or BMP");
}

const char* name_of(ImageFormat format) {
  constexpr const char* kNames[] = {"JPEG", "PNG", "GIF", "BMP"};
  return kNames[static_cast<int>(format)];
}

void check_format(const ImageDecoding& decoding, ImageFormat format) {
  bool is_accepted = (format == ImageFormat::kBmp) == (decoding.decoder == Decoder::kBmp);
  if (decoding.decoder == Decoder::kCroppedJpeg) is_accepted = format == ImageFormat::kJpeg;
  require(is_accepted || decoding.decoder == Decoder::kAnyImage, "this op cannot decode a ",
          name_of(format), " image; use DecodeImage");
  const bool has_channels =
      decoding.channels == 1   ? format == ImageFormat::kJpeg || format == ImageFormat::kPng
      : decoding.channels == 4 ? format == ImageFormat::kPng || format == ImageFormat::kBmp
                               : true;
  require(has_channels, "a ", name_of(format),
          " image cannot be decoded with channels = ", decoding.channels);
}

Shape shape_of_image(const ImageDecoding& decoding, ImageFormat format, const io::ImageSize& size) {
  if (decoding.decoder == Decoder::kGif ||
      (decoding.decoder == Decoder::kAnyImage && decoding.expand_animations &&
       format == ImageFormat::kGif)) {
    return {size.frames, size.height, size.width, size.channels};
  }
  require(size.frames == 1, "Got ", size.frames,
          " frames, but animated gifs can only be decoded by DecodeGif or DecodeImage");
  return {size.height, size.width, size.channels};
}

// Converts samples that lie at the start of the output's own memory, from the last to the first.
template <class From, class To>
void widen_samples(std::byte* memory, std::int64_t count, To scale) {
  for (std::int64_t i = count - 1; i >= 0; --i) {
    From sample;
    std::memcpy(&sample, memory + (i * sizeof(From)), sizeof(From));
    const auto wide = static_cast<To>(sample * scale);
    std::memcpy(memory + (i * sizeof(To)), &wide, sizeof(To));
  }
}

// TensorFlow takes a PNG to 16 bits first, so that 255 becomes 65535. It multiplies the samples of
// other formats by 256.
void convert_samples(std::byte* memory, std::int64_t count, DType dtype, ImageFormat format,
                     bool has_16_bits) {
  if (dtype == DType::kUInt8) return;
  if (format == ImageFormat::kPng) {
    if (!has_16_bits) widen_samples<std::uint8_t, std::uint16_t>(memory, count, 257);
    if (dtype == DType::kFloat32) widen_samples<std::uint16_t>(memory, count, 1.0F / 65535);
  } else if (dtype == DType::kUInt16) {
    widen_samples<std::uint8_t, std::uint16_t>(memory, count, 256);
  } else {
    widen_samples<std::uint8_t>(memory, count, 1.0F / 255);
  }
}

void decode_as(ImageFormat format, const ImageDecoding& decoding, RunContext& run) {
  const std::string_view bytes = *run.input<std::string_view>(0);
  std::int64_t samples = 0;
  const auto allocate = [&](const io::ImageSize& size) {
    samples = size.samples();
    return run.allocate_output<std::uint8_t>(0, shape_of_image(decoding, format, size));
  };
  bool has_16_bits = false;
  if (format == ImageFormat::kJpeg) {
    io::JpegDecoding jpeg = decoding.jpeg;
    if (decoding.decoder == Decoder::kCroppedJpeg) {
      const auto* window = run.input<std::int32_t>(1);
      jpeg.crop = {.top = window[0], .left = window[1], .height = window[2], .width = window[3]};
    }
    io::decode_jpeg_pixels(bytes, decoding.channels, jpeg, allocate);
  } else if (format == ImageFormat::kPng) {
    has_16_bits =
        io::decode_png_pixels(bytes, decoding.channels, decoding.dtype != DType::kUInt8, allocate);
  } else if (format == ImageFormat::kGif) {
    io::decode_gif_pixels(bytes, decoding.expand_animations, allocate);
  } else {
    io::decode_bmp_pixels(bytes, decoding.channels, allocate);
  }
  convert_samples(run.output(0), samples, decoding.dtype, format, has_16_bits);
}

// To an op, a damaged image is a bad argument like any other.
void blame_argument(ImageFormat format, FunctionRef<void()> decode) try {
  decode();
} catch (const DataLossError& error) {
  fail("Invalid ", name_of(format), " data: ", error.what());
}

Kernel prepare_decode_image(PrepareContext& context) {
  return [decoding = decoding_of(context)](RunContext& run) {
    const ImageFormat format = format_of(*run.input<std::string_view>(0));
    check_format(decoding, format);
    blame_argument(format, [&] { decode_as(format, decoding, run); });
  };
}

void infer_extract_jpeg_shape(InferContext& context) {
  with_rank(context.shape(0), 0, "contents");
  const DType dtype = context.attrs().get_dtype("output_type");
  require_dtype(dtype, kIndices);
  context.add_output(dtype, {3});
}

Kernel prepare_extract_jpeg_shape(PrepareContext& context) {
  return dispatch<kIndices>(context.output_dtype(0), []<class T>() -> Kernel {
    return [](RunContext& run) {
      io::ImageSize size;
      blame_argument(ImageFormat::kJpeg,
                     [&] { size = io::jpeg_size(*run.input<std::string_view>(0)); });
      T* out = run.output<T>(0);
      out[0] = static_cast<T>(size.height);
      out[1] = static_cast<T>(size.width);
      out[2] = size.channels;
    };
  });
}

// Each attribute of a decoder has a default.
void add_decoder(OpRegistry& registry, const char* name, Decoder decoder,
                 std::initializer_list<std::pair<const char*, AttrValue>> attrs) {
  OpDef op{.name = name,
           .inputs = {input(DType::kString)},
           .infer = infer_decoded_image,
           .prepare = prepare_decode_image,
           .gradient = kNoGradient,
           .data = decoder};
  if (decoder == Decoder::kCroppedJpeg) op.inputs.push_back(input(DType::kInt32));
  for (const auto& [attr, value] : attrs) {
    op.attrs.push_back(attr);
    op.defaults.set(attr, value);
  }
  registry.add(std::move(op));
}

Attrs jpeg_attrs(const ops::DecodeJpegOptions& options) {
  const bool is_accurate = options.dct_method == ops::DctMethod::kIntegerAccurate;
  return {{"channels", options.channels},
          {"ratio", options.ratio},
          {"fancy_upscaling", options.fancy_upscaling},
          {"try_recover_truncated", options.try_recover_truncated},
          {"acceptable_fraction", options.acceptable_fraction},
          {"dct_method", is_accurate ? "INTEGER_ACCURATE" : ""}};
}

}  // namespace

void register_decode_image_ops(OpRegistry& registry) {
  for (const Decoder decoder : {Decoder::kJpeg, Decoder::kCroppedJpeg}) {
    add_decoder(registry, decoder == Decoder::kJpeg ? "DecodeJpeg" : "DecodeAndCropJpeg", decoder,
                {{"channels", 0},
                 {"ratio", 1},
                 {"fancy_upscaling", true},
                 {"try_recover_truncated", false},
                 {"acceptable_fraction", 1.0},
                 {"dct_method", ""}});
  }
  add_decoder(registry, "DecodePng", Decoder::kPng, {{"channels", 0}, {"dtype", DType::kUInt8}});
  add_decoder(registry, "DecodeGif", Decoder::kGif, {});
  add_decoder(registry, "DecodeBmp", Decoder::kBmp, {{"channels", 0}});
  add_decoder(registry, "DecodeImage", Decoder::kAnyImage,
              {{"channels", 0}, {"dtype", DType::kUInt8}, {"expand_animations", true}});
  registry.add({.name = "ExtractJpegShape",
                .inputs = {input(DType::kString)},
                .attrs = {"output_type"},
                .defaults = {{"output_type", DType::kInt32}},
                .infer = infer_extract_jpeg_shape,
                .prepare = prepare_extract_jpeg_shape,
                .gradient = kNoGradient});
}

namespace ops {

Output decode_image(const Operand& contents, const DecodeImageOptions& options, Location where) {
  return add_tensor("DecodeImage", {contents},
                    {{"channels", options.channels},
                     {"dtype", options.dtype},
                     {"expand_animations", options.expand_animations}},
                    options.name, where);
}

Output decode_jpeg(const Operand& contents, const DecodeJpegOptions& options, Location where) {
  return add_tensor("DecodeJpeg", {contents}, jpeg_attrs(options), options.name, where);
}

Output decode_and_crop_jpeg(const Operand& contents, const Operand& crop_window,
                            const DecodeJpegOptions& options, Location where) {
  return add_tensor("DecodeAndCropJpeg", {contents, crop_window}, jpeg_attrs(options), options.name,
                    where);
}

Output extract_jpeg_shape(const Operand& contents, const ExtractJpegShapeOptions& options,
                          Location where) {
  return add_tensor("ExtractJpegShape", {contents}, {{"output_type", options.output_type}},
                    options.name, where);
}

Output decode_png(const Operand& contents, const DecodePngOptions& options, Location where) {
  return add_tensor("DecodePng", {contents},
                    {{"channels", options.channels}, {"dtype", options.dtype}}, options.name,
                    where);
}

Output decode_gif(const Operand& contents, const OpOptions& options, Location where) {
  return add_tensor("DecodeGif", {contents}, {}, options.name, where);
}

Output decode_bmp(const Operand& contents, const DecodeBmpOptions& options, Location where) {
  return add_tensor("DecodeBmp", {contents}, {{"channels", options.channels}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
