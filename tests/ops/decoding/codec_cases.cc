// The images are written by make_images.py.
#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>

#include "kiln/io/image_codecs.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;

// The programs run in tests/, or in the project's root.
std::string image_bytes(const std::string& name) {
  std::ifstream file("ops/decoding/images/" + name, std::ios::binary);
  if (!file) file.open("tests/ops/decoding/images/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Tensor contents(const std::string& bytes) { return Tensor::scalar<std::string_view>(bytes); }
Tensor image_file(const std::string& name) { return contents(image_bytes(name)); }

Tensor cut_short(const std::string& name, std::size_t by) {
  const std::string bytes = image_bytes(name);
  return contents(bytes.substr(0, bytes.size() - by));
}

// The file, with `patch` written `offset` bytes after the first `mark`.
Tensor patched(const std::string& name, const std::string& mark, std::size_t offset,
               const std::string& patch) {
  std::string bytes = image_bytes(name);
  const std::size_t at = bytes.find(mark);
  if (at != std::string::npos) bytes.replace(at + offset, patch.size(), patch);
  return contents(bytes);
}

std::string case_name(std::string name) {
  std::ranges::replace(name, '.', '_');
  return name;
}

Builder jpeg(const ops::DecodeJpegOptions& options = {}) {
  return [=](In x) { return ops::decode_jpeg(x[0], options); };
}
Builder cropped(const ops::DecodeJpegOptions& options = {}) {
  return [=](In x) { return ops::decode_and_crop_jpeg(x[0], x[1], options); };
}
Builder png(const ops::DecodePngOptions& options = {}) {
  return [=](In x) { return ops::decode_png(x[0], options); };
}
Builder bmp(const ops::DecodeBmpOptions& options = {}) {
  return [=](In x) { return ops::decode_bmp(x[0], options); };
}
Builder any_image(const ops::DecodeImageOptions& options = {}) {
  return [=](In x) { return ops::decode_image(x[0], options); };
}
Builder to_png(const ops::EncodePngOptions& options = {}) {
  return [=](In x) { return ops::encode_png(x[0], options); };
}
Builder to_jpeg(const ops::EncodeJpegOptions& options = {}) {
  return [=](In x) { return ops::encode_jpeg(x[0], options); };
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const char* name : {"colour.jpg", "progressive.jpg", "grey.jpg"}) {
    for (const int channels : {0, 1, 3}) {
      cases
          .add(case_name(cat(name, "_", channels)), {image_file(name)},
               jpeg({.channels = channels}))
          .allocates();
    }
  }
  const Tensor colour = image_file("colour.jpg");
  const Tensor truncated = cut_short("colour.jpg", 60);
  const auto accurate = ops::DctMethod::kIntegerAccurate;
  cases.add("jpeg_cmyk", {image_file("cmyk.jpg")}, jpeg()).allocates();
  cases.add("jpeg_accurate", {colour}, jpeg({.dct_method = accurate})).allocates();
  cases.add("jpeg_plain_upscaling", {colour}, jpeg({.fancy_upscaling = false})).allocates();
  for (const int ratio : {2, 4, 8})
    cases.add(cat("jpeg_ratio_", ratio), {colour}, jpeg({.ratio = ratio})).allocates();
  cases.add("jpeg_recovered", {truncated}, jpeg({.try_recover_truncated = true})).allocates();
  cases.add("jpeg_fraction", {truncated}, jpeg({.acceptable_fraction = 0.2F})).allocates();
  cases.add("jpeg_takes_png", {image_file("rgba.png")}, jpeg({.channels = 3})).allocates();
  cases.add("jpeg_takes_gif", {image_file("interlaced.gif")}, jpeg()).allocates();
  cases.add("jpeg_truncated", {truncated}, jpeg()).fails("Invalid JPEG data");
  cases.add("jpeg_only_a_mark", {contents("\xff\xd8\xff")}, jpeg({.try_recover_truncated = true}))
      .fails("Invalid JPEG data");
  cases.add("jpeg_huge", {patched("colour.jpg", "\xff\xc0", 5, "\xf0\0\xf0\0"s)}, jpeg())
      .fails("2^28 pixels");
  cases.add("jpeg_ratio_3", {colour}, jpeg({.ratio = 3})).fails("ratio must be");
  cases.add("jpeg_4_channels", {colour}, jpeg({.channels = 4})).fails("channels = 4");
  cases.add("jpeg_2_channels", {colour}, jpeg({.channels = 2})).fails("must be 0, 1, 3 or 4");
  cases.add("jpeg_refuses_bmp", {image_file("rgb.bmp")}, jpeg()).fails("cannot decode a BMP");
  cases.add("jpeg_refuses_animation", {image_file("animated.gif")}, jpeg()).fails("Got 3 frames");
  cases.add("jpeg_empty", {contents("")}, jpeg()).fails("Input is empty");
  cases.add("jpeg_vector", {colour.reshaped({1})}, jpeg()).fails("rank 0");

  cases.add("crop", {colour, ints({18, 19, 9, 13})}, cropped()).allocates();
  cases.add("crop_at_blocks", {colour, ints({16, 16, 16, 16})}, cropped()).allocates();
  cases.add("crop_cmyk", {image_file("cmyk.jpg"), ints({1, 9, 4, 3})}, cropped()).allocates();
  cases
      .add("crop_options", {colour, ints({2, 3, 10, 17})},
           cropped({.channels = 1,
                    .ratio = 2,
                    .fancy_upscaling = false,
                    .try_recover_truncated = true,
                    .acceptable_fraction = 0.5F,
                    .dct_method = accurate}))
      .allocates();
  cases.add("crop_outside", {colour, ints({30, 0, 6, 2147483647})}, cropped()).fails("crop window");
  cases.add("crop_png", {image_file("rgb.png"), ints({0, 0, 1, 1})}, cropped())
      .fails("cannot decode a PNG");

  const auto shape = [](In x) { return ops::extract_jpeg_shape(x[0]); };
  cases.add("jpeg_shape", {colour}, shape).allocates();
  cases
      .add("jpeg_shape_cmyk", {image_file("cmyk.jpg")},
           [](In x) { return ops::extract_jpeg_shape(x[0], {.output_type = DType::kInt64}); })
      .allocates();
  cases.add("jpeg_shape_of_png", {image_file("rgb.png")}, shape).fails("Invalid JPEG data");
}

KILN_OP_CASES(cases) {
  for (const char* name : {"rgba.png", "rgb.png", "grey.png", "grey_alpha.png", "one_bit.png",
                           "palette.png", "palette_alpha.png", "deep.png"}) {
    for (const int channels : {0, 1, 3, 4}) {
      cases
          .add(case_name(cat(name, "_", channels)), {image_file(name)}, png({.channels = channels}))
          .allocates();
    }
  }
  cases.add("png_16_bits", {image_file("deep.png")}, png({.channels = 4, .dtype = DType::kUInt16}))
      .allocates();
  cases
      .add("png_16_bits_grey", {image_file("deep.png")},
           png({.channels = 1, .dtype = DType::kUInt16}))
      .allocates();
  cases.add("png_takes_jpeg", {image_file("grey.jpg")}, png({.dtype = DType::kUInt16})).allocates();
  cases.add("png_truncated", {cut_short("rgb.png", 20)}, png()).fails("Invalid PNG data");
  cases.add("png_to_floats", {image_file("rgb.png")}, png({.dtype = DType::kFloat32}))
      .fails("float32");

  const auto gif = [](In x) { return ops::decode_gif(x[0]); };
  cases.add("gif_animated", {image_file("animated.gif")}, gif).allocates();
  cases.add("gif_interlaced", {image_file("interlaced.gif")}, gif).allocates();
  cases.add("gif_without_end", {cut_short("animated.gif", 1)}, gif).allocates();
  cases.add("gif_takes_png", {image_file("grey.png")}, gif).allocates();
  cases.add("gif_truncated", {cut_short("interlaced.gif", 30)}, gif).fails("Invalid GIF data");
  cases.add("gif_huge", {patched("interlaced.gif", ",\0\0\0\0"s, 5, "\xff\xff\xff\xff")}, gif)
      .fails("2^28 pixels");

  for (const char* name : {"rgba.bmp", "rgb.bmp", "grey.bmp"}) {
    for (const int channels : {0, 3, 4}) {
      cases.add(case_name(cat(name, "_", channels)), {image_file(name)},
                bmp({.channels = channels}));
    }
  }
  cases.add("bmp_top_down", {patched("rgb.bmp", "BM", 22, "\xfd\xff\xff\xff")}, bmp());
  cases.add("bmp_truncated", {cut_short("rgb.bmp", 1)}, bmp()).fails("Invalid BMP data");
  cases.add("bmp_huge", {patched("rgb.bmp", "BM", 18, "\xff\xff\xff\x7f\0\0\0\x80"s)}, bmp())
      .fails("2^28 pixels");
  cases.add("bmp_refuses_png", {image_file("rgb.png")}, bmp()).fails("cannot decode a PNG");

  for (const char* name : {"grey.jpg", "rgb.png", "deep.png", "animated.gif", "rgb.bmp"}) {
    for (const DType dtype : {DType::kUInt8, DType::kUInt16, DType::kFloat32}) {
      cases
          .add(case_name(cat("image_", name, "_", dtype)), {image_file(name)},
               any_image({.dtype = dtype}))
          .allocates();
    }
  }
  cases
      .add("image_first_frame", {image_file("animated.gif")},
           any_image({.channels = 3, .expand_animations = false}))
      .allocates();
  cases.add("image_unknown", {contents("RIFF....WEBP")}, any_image())
      .fails("Unknown image file format");
}

KILN_OP_CASES(cases) {
  for (int channels = 1; channels <= 4; ++channels) {
    cases.add(cat("encode_png_", channels), {u8({3, 4, channels}, 0, 4)}, to_png()).allocates();
  }
  cases.add("encode_png_16_bits", {uniform(DType::kUInt16, {2, 3, 3}, 0, 65536)}, to_png())
      .allocates();
  cases.add("encode_png_batch", {u8({2, 1, 2, 3, 1})}, to_png({.compression = 0})).allocates();
  cases.add("encode_png_5_channels", {u8({2, 2, 5})}, to_png()).fails("1, 2, 3, or 4 channels");
  cases.add("encode_png_empty", {u8({0, 2, 3})}, to_png()).fails("empty image");
  cases.add("encode_png_level_10", {u8({2, 2, 3})}, to_png({.compression = 10}))
      .fails("compression");

  cases.add("encode_jpeg", {u8({5, 9, 3})}, to_jpeg()).allocates();
  cases
      .add("encode_jpeg_options", {u8({5, 9, 3})},
           to_jpeg({.quality = 30,
                    .progressive = true,
                    .optimize_size = true,
                    .chroma_downsampling = false,
                    .density_unit = ops::DensityUnit::kCentimeter,
                    .x_density = 40,
                    .y_density = 50,
                    .xmp_metadata = "<x/>"}))
      .allocates();
  const auto as_grey = [](In x) {
    return add_tensor("EncodeJpeg", {x[0]}, {{"format", "grayscale"}, {"optimize_size", true}});
  };
  cases.add("encode_jpeg_grey", {u8({4, 3, 1})}, as_grey).allocates();
  cases.add("encode_jpeg_wrong_format", {u8({4, 3, 3})}, as_grey).fails("does not suit");
  cases.add("encode_jpeg_alpha", {u8({2, 2, 4})}, to_jpeg()).fails("1 or 3 channels");
  const auto variable = [](In x) { return add_tensor("EncodeJpegVariableQuality", x.all()); };
  cases.add("encode_jpeg_variable", {u8({4, 4, 3}), Tensor::scalar(20)}, variable).allocates();
  cases.add("encode_jpeg_quality_101", {u8({4, 4, 3}), Tensor::scalar(101)}, variable)
      .fails("quality must be");
}

}  // namespace kiln::test
