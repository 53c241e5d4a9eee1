/// \file
/// Reads the IDX files that MNIST and Fashion-MNIST come in.
#pragma once

#include <kiln/kiln.h>
#include <zlib.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace lessons {

/// The array of bytes in the IDX file at `path`, or at `path` + ".gz".
inline kiln::Tensor read_idx(std::string path) {
  if (!std::filesystem::exists(path)) path += ".gz";
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw kiln::NotFoundError(path + ": cannot be opened");
  const auto read = [&](std::span<std::uint8_t> bytes) {
    if (gzfread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) {
      throw kiln::DataLossError(path + ": is truncated or damaged");
    }
  };
  const auto read_word = [&] {
    std::array<std::uint8_t, 4> bytes{};
    read(bytes);
    std::int64_t word = 0;
    for (const std::uint8_t byte : bytes) word = (word * 256) + byte;
    return word;
  };

  constexpr std::int64_t kBytesTag = 0x800;
  constexpr std::int64_t kMostElements = std::int64_t{1} << 30;
  const std::int64_t rank = read_word() - kBytesTag;
  if (rank < 1 || rank > 3) throw kiln::DataLossError(path + ": is not an IDX file of bytes");
  kiln::Shape shape;
  while (shape.rank() < rank) {
    shape.push_back(read_word());
    if (shape.num_elements() > kMostElements) throw kiln::DataLossError(path + ": is too large");
  }
  kiln::Tensor tensor(kiln::DType::kUInt8, shape);
  read(tensor.mutable_values<std::uint8_t>());
  return tensor;
}

}  // namespace lessons
