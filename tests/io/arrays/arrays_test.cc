// .npy and .npz files.
#include <limits>

#include "kiln/error.h"
#include "kiln/io.h"
#include "tests/io/counting.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using Arrays = FolderTest;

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

}  // namespace
}  // namespace kiln::test
