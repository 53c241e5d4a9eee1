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
  Piece(std::string_view text) : append_(append_text), data_(text.data()), size_(text.size()) {}
  template <std::integral T>
  Piece(T number) : append_(append_integer), integer_(static_cast<std::int64_t>(number)) {}
  Piece(double number) : append_(append_real), real_(number) {}
  Piece(DType dtype) : append_(append_dtype), integer_(static_cast<std::int64_t>(dtype)) {}
  Piece(const Shape& shape) : append_(append_shape), data_(&shape) {}
  explicit Piece(std::span<const std::int64_t> list)
      : append_(append_list), data_(list.data()), size_(list.size()) {}

  void append_to(std::string& text) const { append_(*this, text); }

 private:
  static void append_text(const Piece& piece, std::string& text);
  static void append_integer(const Piece& piece, std::string& text);
  static void append_real(const Piece& piece, std::string& text);
  static void append_list(const Piece& piece, std::string& text);
  // These two are inline, so that only code that prints a dtype or a shape links runtime/tensor.
  static void append_dtype(const Piece& piece, std::string& text) {
    text += to_string(static_cast<DType>(piece.integer_));
  }
  static void append_shape(const Piece& piece, std::string& text) {
    text += static_cast<const Shape*>(piece.data_)->to_string();
  }

  void (*append_)(const Piece&, std::string&);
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
