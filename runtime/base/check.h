// Building error messages, and refusing bad input.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "kiln/dtype.h"
#include "kiln/error.h"
#include "kiln/shape.h"
#include "kiln/text.h"

namespace kiln {

// Part of a message. It only points at its value, so a check that passes formats nothing.
class Piece {
 public:
  Piece(const char* text) : Piece(std::string_view(text)) {}
  Piece(const std::string& text) : Piece(std::string_view(text)) {}
  Piece(std::string_view text) : kind_(Kind::kText), data_(text.data()), size_(text.size()) {}
  template <std::integral T>
  Piece(T number) : kind_(Kind::kInteger), integer_(static_cast<std::int64_t>(number)) {}
  Piece(double number) : kind_(Kind::kReal), real_(number) {}
  Piece(DType dtype) : kind_(Kind::kDType), integer_(static_cast<std::int64_t>(dtype)) {}
  Piece(const Shape& shape) : kind_(Kind::kShape), data_(&shape) {}
  explicit Piece(std::span<const std::int64_t> list)
      : kind_(Kind::kList), data_(list.data()), size_(list.size()) {}

  void append_to(std::string& text) const;

 private:
  enum class Kind : std::uint8_t { kText, kInteger, kReal, kDType, kShape, kList };

  Kind kind_;
  const void* data_ = nullptr;
  std::size_t size_ = 0;
  std::int64_t integer_ = 0;
  double real_ = 0;
};

std::string join_pieces(std::initializer_list<Piece> pieces);
[[noreturn]] void throw_invalid_argument(std::initializer_list<Piece> pieces);

// Joins text, numbers, dtypes, shapes and vectors of int64.
template <class... Parts>
std::string cat(const Parts&... parts) {
  return join_pieces({Piece(parts)...});
}

// Throws InvalidArgumentError. In an op, give only the cause: the runtime adds the node and line.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw_invalid_argument({Piece(parts)...});
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]] {
    throw_invalid_argument({Piece(parts)...});
  }
}

}  // namespace kiln
