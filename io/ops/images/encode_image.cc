// EncodePng, EncodeJpeg and EncodeJpegVariableQuality.
#include "io/images/pixels.h"
#include "kiln/io/image_codecs.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void require_encodable(const Shape& image) {
  require(image[0] != 0 && image[1] != 0, "cannot encode an empty image, of shape ", image);
  if (image[0] != kAny && image[1] != kAny) {
    multiply_dims(image[0], image[1]);  // Throws if it overflows.
    io::require_pixel_limit({.height = image[0], .width = image[1]});
  }
}

void infer_encode_png(InferContext& context) {
  const std::int64_t compression = context.attrs().get_int("compression");
  require(compression >= -1 && compression <= 9, "compression should be in [-1,9], got ",
          compression);
  const Shape& shape = context.shape(0);
  require_min_rank(shape, 3, "the image");
  if (!shape.has_rank()) return context.add_output(DType::kString, shape);
  const Shape image = sub_shape(shape, shape.rank() - 3, shape.rank());
  require(image[2] != 0 && image[2] <= 4, "image must have 1, 2, 3, or 4 channels, got ", image[2]);
  require_encodable(image);
  context.add_output(DType::kString, sub_shape(shape, 0, shape.rank() - 3));
}

Kernel prepare_encode_png(PrepareContext& context) {
  const Shape& shape = context.shape(0);
  const Shape image = sub_shape(shape, shape.rank() - 3, shape.rank());
  // TensorFlow gives zlib the most memory, which changes the bytes.
  const io::PngEncoding encoding{
      .bit_depth = context.dtype(0) == DType::kUInt16 ? 16 : 8,
      .compression = static_cast<int>(context.attrs().get_int("compression")),
      .memory_level = 9};
  return [image, encoding, bytes = byte_size(context.dtype(0), image),
          count = context.output_shape(0).num_elements()](RunContext& run) {
    for (std::int64_t i = 0; i < count; ++i) {
      run.output<std::string_view>(0)[i] =
          run.keep(io::encode_png_pixels(run.input(0) + (i * bytes), image, encoding));
    }
  };
}

int checked_quality(std::int64_t quality) {
  require(quality >= 0 && quality <= 100, "quality must be in [0,100], got ", quality);
  return static_cast<int>(quality);
}

io::JpegEncoding jpeg_encoding_of(const Attrs& attrs) {
  return {.quality = checked_quality(attrs.get_int("quality")),
          .progressive = attrs.get_bool("progressive"),
          .optimize_size = attrs.get_bool("optimize_size"),
          .chroma_downsampling = attrs.get_bool("chroma_downsampling"),
          .density_unit = choice_attr(attrs, "density_unit", {"in", "cm"}) == "in" ? 1 : 2,
          .x_density = static_cast<int>(attrs.get_int("x_density")),
          .y_density = static_cast<int>(attrs.get_int("y_density")),
          .xmp_metadata = attrs.get_string("xmp_metadata")};
}

void add_jpeg_output(InferContext& context) {
  const Shape image = with_rank(context.shape(0), 3, "the image");
  require(image[2] == kAny || image[2] == 1 || image[2] == 3,
          "image must have 1 or 3 channels, got ", image);
  require_encodable(image);
  context.add_output(DType::kString, {});
}

void infer_encode_jpeg(InferContext& context) {
  jpeg_encoding_of(context.attrs());
  const std::string& format = choice_attr(context.attrs(), "format", {"", "grayscale", "rgb"});
  add_jpeg_output(context);
  const std::int64_t channels = context.shape(0)[2];
  require(format.empty() || channels == kAny || channels == (format == "rgb" ? 3 : 1),
          "the format ", format, " does not suit an image of shape ", context.shape(0));
}

Kernel prepare_encode_jpeg(PrepareContext& context) {
  return [image = context.shape(0), encoding = jpeg_encoding_of(context.attrs())](RunContext& run) {
    *run.output<std::string_view>(0) =
        run.keep(io::encode_jpeg_pixels(run.input(0), image, encoding));
  };
}

void infer_encode_jpeg_variable_quality(InferContext& context) {
  with_rank(context.shape(1), 0, "quality");
  add_jpeg_output(context);
}

Kernel prepare_encode_jpeg_variable_quality(PrepareContext& context) {
  return [image = context.shape(0)](RunContext& run) {
    const io::JpegEncoding encoding{.quality = checked_quality(*run.input<std::int32_t>(1)),
                                    .density_unit = 1,
                                    .x_density = 300,
                                    .y_density = 300};
    *run.output<std::string_view>(0) =
        run.keep(io::encode_jpeg_pixels(run.input(0), image, encoding));
  };
}

Attrs encode_jpeg_attrs(const ops::EncodeJpegOptions& options) {
  return {{"format", ""},
          {"quality", options.quality},
          {"progressive", options.progressive},
          {"optimize_size", options.optimize_size},
          {"chroma_downsampling", options.chroma_downsampling},
          {"density_unit", options.density_unit == ops::DensityUnit::kInch ? "in" : "cm"},
          {"x_density", options.x_density},
          {"y_density", options.y_density},
          {"xmp_metadata", options.xmp_metadata}};
}

}  // namespace

void register_encode_image_ops(OpRegistry& registry) {
  registry.add({.name = "EncodePng",
                .inputs = {input("T", DTypeSet::of({DType::kUInt8, DType::kUInt16}))},
                .attrs = {"compression"},
                .defaults = {{"compression", -1}},
                .infer = infer_encode_png,
                .prepare = prepare_encode_png,
                .gradient = kNoGradient});
  registry.add(
      {.name = "EncodeJpeg",
       .inputs = {input(DType::kUInt8)},
       .attrs = {"format", "quality", "progressive", "optimize_size", "chroma_downsampling",
                 "density_unit", "x_density", "y_density", "xmp_metadata"},
       .defaults = encode_jpeg_attrs({}),
       .infer = infer_encode_jpeg,
       .prepare = prepare_encode_jpeg,
       .gradient = kNoGradient});
  registry.add({.name = "EncodeJpegVariableQuality",
                .inputs = {input(DType::kUInt8), input(DType::kInt32)},
                .infer = infer_encode_jpeg_variable_quality,
                .prepare = prepare_encode_jpeg_variable_quality,
                .gradient = kNoGradient});
}

namespace ops {

Output encode_png(const Operand& image, const EncodePngOptions& options, Location where) {
  return add_tensor("EncodePng", {image}, {{"compression", options.compression}}, options.name,
                    where);
}

Output encode_jpeg(const Operand& image, const EncodeJpegOptions& options, Location where) {
  return add_tensor("EncodeJpeg", {image}, encode_jpeg_attrs(options), options.name, where);
}

}  // namespace ops
}  // namespace kiln
