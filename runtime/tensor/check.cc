#include "runtime/tensor/check.h"

#include <array>
#include <cstdio>

namespace kiln {
namespace {

std::string format_real(const char* format, double number) {
  std::array<char, 32> text{};
  const int length = std::snprintf(text.data(), text.size(), format, number);
  return {text.data(), static_cast<std::size_t>(length)};
}

}  // namespace

void Piece::append_to(std::string& text) const {
  switch (kind_) {
    case Kind::kText:
      text += std::string_view(static_cast<const char*>(data_), size_);
      break;
    case Kind::kInteger:
      text += std::to_string(integer_);
      break;
    case Kind::kReal:
      text += format_real("%g", real_);
      break;
    case Kind::kDType:
      text += to_string(static_cast<DType>(integer_));
      break;
    case Kind::kShape:
      text += static_cast<const Shape*>(data_)->to_string();
      break;
    case Kind::kList:
      text += '[';
      for (std::size_t i = 0; i < size_; ++i) {
        text += (i > 0 ? ", " : "") + std::to_string(static_cast<const std::int64_t*>(data_)[i]);
      }
      text += ']';
      break;
  }
}

std::string join_pieces(std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) piece.append_to(text);
  return text;
}

void throw_invalid_argument(std::initializer_list<Piece> pieces) {
  throw InvalidArgumentError(join_pieces(pieces));
}

std::string format_bytes(std::size_t bytes) {
  static constexpr std::array kUnits = {" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  if (bytes < 1024) return std::to_string(bytes) + " B";
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024; size /= 1024) ++unit;
  return format_real("%.1f", size) + kUnits[unit];
}

std::string printable(std::string_view text) {
  static constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte >= 0x20 && byte != 0x7f) {
      result += character;
    } else {
      result += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return result;
}

}  // namespace kiln
