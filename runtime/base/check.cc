#include "runtime/base/check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>

#include "runtime/base/float_mode.h"

namespace kiln {
namespace {

std::string print_real(const char* format, double number) {
  const FloatMode mode;
  std::array<char, 32> text{};
  const int length = std::snprintf(text.data(), text.size(), format, number);
  return {text.data(), static_cast<std::size_t>(length)};
}

// The bytes of the character that starts `text`; 0 for a control character or broken UTF-8.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > std::min<std::size_t>(4, text.size())) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // The lowest code that may take two, three and four bytes. Two could hold 0x80 to 0x9f too, but
  // those are control characters.
  constexpr std::array<char32_t, 3> kLowest = {0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLowest[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

void Piece::append_text(const Piece& piece, std::string& text) {
  text += std::string_view(static_cast<const char*>(piece.data_), piece.size_);
}

void Piece::append_integer(const Piece& piece, std::string& text) {
  text += std::to_string(piece.integer_);
}

void Piece::append_real(const Piece& piece, std::string& text) {
  text += print_real("%g", piece.real_);
}

void Piece::append_list(const Piece& piece, std::string& text) {
  const auto* numbers = static_cast<const std::int64_t*>(piece.data_);
  text += '[';
  for (std::size_t i = 0; i < piece.size_; ++i) {
    if (i > 0) text += ", ";
    text += std::to_string(numbers[i]);
  }
  text += ']';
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
  const FloatMode mode;
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024; size /= 1024) ++unit;
  return print_real("%.1f", size) + kUnits[unit];
}

std::string printable(std::string_view text) {
  static constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length != 0) {
      result += text.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(text[0]);
      result += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace kiln
