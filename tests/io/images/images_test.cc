// PNG and JPEG files.
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/counting.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using Images = FolderTest;

Tensor bytes(const Shape& shape, std::initializer_list<std::uint8_t> values) {
  return Tensor::of<std::uint8_t>(shape, values);
}

TEST_F(Images, InPngKeepEveryChannel) {
  for (const int channels : {1, 2, 3, 4}) {
    const Tensor image = counting<std::uint8_t>({3, 5, channels});
    write_png(at("a.jpg"), image.converted(DType::kFloat32).reshaped({1, 3, 5, channels}));
    EXPECT_EQ(read_image(at("a.jpg")), image);
  }
}

TEST_F(Images, TakeTheChannelsAskedFor) {
  write_png(at("a.png"), bytes({1, 2, 3}, {255, 0, 0, 9, 9, 9}));
  EXPECT_EQ(read_image(at("a.png"), {.channels = 1}), bytes({1, 2, 1}, {77, 9}));
  EXPECT_EQ(read_image(at("a.png"), {.channels = 4}),
            bytes({1, 2, 4}, {255, 0, 0, 255, 9, 9, 9, 255}));
  write_png(at("a.png"), bytes({1, 1, 2}, {5, 6}));
  EXPECT_EQ(read_image(at("a.png"), {.channels = 3}), bytes({1, 1, 3}, {5, 5, 5}));
}

TEST_F(Images, WithAPaletteGiveColoursOrIndices) {
  const Tensor palette = bytes({2, 4}, {1, 2, 3, 0, 4, 5, 6, 255});
  write_png(at("mask.png"), Tensor::of<std::int64_t>({1, 2}, {1, 0}), {.palette = palette});
  EXPECT_EQ(read_image(at("mask.png")), bytes({1, 2, 4}, {4, 5, 6, 255, 1, 2, 3, 0}));
  const IndexedImage mask = read_indexed_png(at("mask.png"));
  EXPECT_EQ(mask.indices, bytes({1, 2}, {1, 0}));
  EXPECT_EQ(mask.palette, palette);
  EXPECT_ERROR(InvalidArgumentError,
               write_png(at("b.png"), bytes({1, 1}, {2}), {.palette = palette}), "only 2 colours");
  EXPECT_ERROR(InvalidArgumentError, read_indexed_png(fixture("deep.png")), "no palette");
}

TEST_F(Images, DecodeAsInTensorFlow) {
  const NamedTensors pixels = read_npz(fixture("pixels.npz"));
  EXPECT_EQ(read_image(fixture("deep.png")), pixels.at("deep"));
  EXPECT_EQ(read_image(fixture("progressive.jpg")), pixels.at("progressive"));
}

TEST_F(Images, InJpegStayClose) {
  Tensor noise(DType::kUInt8, {100, 100, 1});  // More than one of the encoder's blocks of output.
  unsigned state = 1;
  for (std::uint8_t& value : noise.mutable_values<std::uint8_t>()) value = (state *= 69069) >> 24;
  write_jpeg(at("a.jpg"), noise, {.quality = 100});
  const auto read = read_image(at("a.jpg")).values<std::uint8_t>();
  ASSERT_EQ(read.size(), 10000);
  for (std::size_t i = 0; i < read.size(); ++i) {
    ASSERT_NEAR(read[i], noise.values<std::uint8_t>()[i], 2);
  }
}

TEST_F(Images, ThatAreCutShortOrEnormousAreRefused) {
  for (const char* name : {"deep.png", "progressive.jpg"}) {
    const std::string whole = bytes_in(fixture(name));
    put(at("cut"), whole.substr(0, whole.size() * 2 / 3));
    EXPECT_ERROR(DataLossError, read_image(at("cut")), "cut: the file is truncated");
  }
  std::string jpeg = bytes_in(fixture("progressive.jpg"));
  jpeg.replace(jpeg.find("\xff\xc2") + 5, 4, "\xf0\xf0\xf0\xf0");  // Its height and width.
  EXPECT_ERROR(ResourceExhaustedError, read_image(put(at("huge.jpg"), jpeg)), "2^28 pixels");
  EXPECT_ERROR(InvalidArgumentError, write_png(at("a.png"), Tensor::full<float>({2, 2}, 0.5)),
               "whole numbers");
}

}  // namespace
}  // namespace kiln::test
