/// \file
/// The text that char_transformer.cc learns from. Its characters are bytes, so any language fits
/// one vocabulary, and a model needs no table beside it.
#pragma once

#include <kiln/kiln.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace char_transformer {

/// The file's text, without a byte order mark, and with Unix line ends.
inline std::string read_text(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  std::string text;
  for (int byte = 0; file && (byte = std::getc(file.get())) != EOF;) {
    if (byte == 0) {
      throw std::runtime_error(path + " has zero bytes, so it is binary or UTF-16. Use UTF-8 text");
    }
    if (byte == '\n' && text.ends_with('\r')) text.pop_back();
    text += static_cast<char>(byte);
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

/// `text` as a batch of one.
inline kiln::Tensor batch_of(std::string_view text) {
  kiln::Tensor tensor(kiln::DType::kUInt8, {1, std::ssize(text)});
  std::ranges::copy(text, tensor.mutable_values<std::uint8_t>().begin());
  return tensor;
}

/// The pieces of `text` that have `length` characters and start at a multiple of `stride`. They are
/// copied only as a batch needs them, so `text` must outlive the dataset.
inline kiln::train::Dataset windows_of(std::string_view text, std::int64_t length,
                                       std::int64_t stride) {
  const auto fill = [=](std::span<const std::int64_t> examples, std::int64_t /*epoch*/,
                        std::span<kiln::Tensor> tensors) {
    std::uint8_t* row = tensors[0].mutable_values<std::uint8_t>().data();
    for (const std::int64_t example : examples) {
      row = std::ranges::copy(text.substr(example * stride, length), row).out;
    }
  };
  return {.size = ((std::ssize(text) - length) / stride) + 1,
          .fields = {{kiln::DType::kUInt8, {length}}},
          .fill = fill};
}

}  // namespace char_transformer
