// .npy, .npz and images.
#include <limits>
#include <numeric>

#include "kiln/error.h"
#include "kiln/io.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using Arrays = FolderTest;
using Images = FolderTest;

template <class T>
Tensor counting(const Shape& shape, T first = 0) {
  Tensor tensor(kDTypeOf<T>, shape);
  const auto values = tensor.mutable_values<T>();
  std::iota(values.begin(), values.end(), first);
  return tensor;
}

Tensor bytes(const Shape& shape, std::initializer_list<std::uint8_t> values) {
  return Tensor::of<std::uint8_t>(shape, values);
}

std::string npy(const std::string& dict, const std::string& data = "") {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(dict.size()) + '\0' + dict + data;
}

NamedTensors one_of_each_dtype() {
  return {{"f32", counting<float>({2, 3})},      {"f64", Tensor::scalar(0.1)},
          {"i32", counting<std::int32_t>({5})},  {"scope/i64", counting<std::int64_t>({1, 2, 2})},
          {"u8", Tensor(DType::kUInt8, {2, 0})}, {"bool", Tensor::of<bool>({2}, {true, false})}};
}

TEST_F(Arrays, ComeBackAsWritten) {
  for (const auto& [name, tensor] : one_of_each_dtype()) {
    write_npy(at("a.npy"), tensor);
    EXPECT_EQ(read_npy(at("a.npy")), tensor) << name;
  }
  for (const bool compressed : {false, true}) {
    write_npz(at("a.npz"), one_of_each_dtype(), {.compressed = compressed});
    EXPECT_EQ(read_npz(at("a.npz")), one_of_each_dtype());
  }
  write_npz(at("none.npz"), {});
  EXPECT_TRUE(read_npz(at("none.npz")).empty());
}

TEST_F(Arrays, FromNumPyComeInAnyOrderAndWidth) {
  const float infinity = std::numeric_limits<float>::infinity();
  const NamedTensors expected = {{"fortran", counting<float>({2, 3, 4})},
                                 {"big_endian_fortran", counting<std::int64_t>({2, 3, 4})},
                                 {"int16", counting<std::int32_t>({2, 3, 4}, -5)},
                                 {"half", Tensor::of<float>({4}, {1.5, -2, 0x1p-24, infinity})},
                                 {"flag", Tensor::scalar(true)},
                                 {"empty", Tensor(DType::kFloat64, {0, 3})}};
  EXPECT_EQ(read_npz(fixture("arrays.npz")), expected);
}

TEST_F(Arrays, MayHaveHeadersFromOtherWriters) {
  put(at("a"), npy(R"({"shape":(2L,1L),"fortran_order":False,"descr":"|b1"})", "\7\1"));
  EXPECT_EQ(read_npy(at("a")), Tensor::of<bool>({2, 1}, {true, true}));
}

TEST_F(Arrays, ThatCannotBeReadSayWhy) {
  const auto read = [&](const std::string& descr, const std::string& shape) {
    put(at("bad.npy"),
        npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}"));
    read_npy(at("bad.npy"));
  };
  EXPECT_ERROR(DataLossError, read("'<f4'", "(1000000000000,)"), "bad.npy: the file is trunc");
  EXPECT_ERROR(DataLossError, read("'<f4'", "(-1,)"), "bad shape");
  EXPECT_ERROR(UnimplementedError, read("'|O'", "()"), "'|O'");
  EXPECT_ERROR(UnimplementedError, read_npy(fixture("arrays.npz")), ".npz");
  EXPECT_ERROR(NotFoundError, read_npy(at("none.npy")), "none.npy");
}

TEST_F(Arrays, InADamagedArchiveAreRefusedOrRight) {
  const std::string whole = bytes_in(fixture("arrays.npz"));
  const NamedTensors expected = read_npz(fixture("arrays.npz"));
  const ReadNpzOptions quiet = {.on_warning = [](const std::string& /*message*/) {}};
  int refused = 0;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] = static_cast<char>(~damaged[i]);
    try {
      for (const auto& [name, tensor] : read_npz(put(at("a.npz"), damaged), quiet)) {
        EXPECT_TRUE(!expected.contains(name) || expected.at(name) == tensor) << "byte " << i;
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, whole.size() / 3);
}

TEST_F(Arrays, LeaveTheOldFileIfWritingFails) {
  write_npy(at("a.npy"), Tensor::scalar(1));
  EXPECT_THROW(write_npz(at("a.npy"), {{"a", Tensor::scalar(2)}, {"b", Tensor()}}), Error);
  EXPECT_EQ(read_npy(at("a.npy")), Tensor::scalar(1));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(at("")), {}), 1);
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
  for (std::size_t i = 0; i < read.size(); ++i)
    ASSERT_NEAR(read[i], noise.values<std::uint8_t>()[i], 2);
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
