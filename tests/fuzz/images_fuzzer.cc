// The ops that decode JPEG, PNG, GIF and BMP images.
#include "kiln/io/image_codecs.h"
#include "tests/fuzz/op_fuzzer.h"

namespace kiln::fuzzing {
namespace {

ops::DecodeJpegOptions jpeg_options(OpInput& input, int channels) {
  const int bits = input.byte();
  return {.channels = channels,
          .ratio = 1 << (bits & 3),
          .fancy_upscaling = (bits & 4) == 0,
          .try_recover_truncated = (bits & 8) != 0,
          .acceptable_fraction = (bits & 16) == 0 ? 1.0F : 0.0F,
          .dct_method =
              (bits & 32) == 0 ? ops::DctMethod::kIntegerFast : ops::DctMethod::kIntegerAccurate};
}

Output build(OpInput& input) {
  const int op = input.number(0, 6);
  const int channels = input.pick({0, 1, 3, 4});
  const Output contents = input.scalar();
  switch (op) {
    case 0:
      return ops::decode_image(
          contents, {.channels = channels,
                     .dtype = input.pick({DType::kUInt8, DType::kUInt16, DType::kFloat32}),
                     .expand_animations = !input.flag()});
    case 1:
      return ops::decode_jpeg(contents, jpeg_options(input, channels));
    case 2: {
      const ops::DecodeJpegOptions options = jpeg_options(input, channels);
      const Tensor window =
          Tensor::of<std::int32_t>({4}, {input.byte(), input.byte(), input.byte(), input.byte()});
      return ops::decode_and_crop_jpeg(contents, window, options);
    }
    case 3:
      return ops::decode_png(
          contents, {.channels = channels, .dtype = input.pick({DType::kUInt8, DType::kUInt16})});
    case 4:
      return ops::decode_gif(contents);
    case 5:
      return ops::decode_bmp(contents, {.channels = channels});
    default:
      return ops::extract_jpeg_shape(contents);
  }
}

}  // namespace
}  // namespace kiln::fuzzing

KILN_FUZZER(bytes) { kiln::fuzzing::fuzz_op(bytes, kiln::fuzzing::build); }
