#include "ops/extended/text/encodings.h"

#include <absl/strings/ascii.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace kiln {
namespace {

constexpr std::int32_t kByteOrderMark = 0xFEFF;

std::int64_t code_unit(std::string_view text, std::size_t index, UnicodeForm form) {
  std::int64_t unit = 0;
  for (std::size_t i = 0; i < form.unit_bytes; ++i) {
    const std::size_t byte = form.is_little_endian ? form.unit_bytes - 1 - i : i;
    unit = unit << 8 | static_cast<unsigned char>(text[(index * form.unit_bytes) + byte]);
  }
  return unit;
}

DecodedCharacter first_character(std::string_view text, UnicodeForm form) {
  if (form.unit_bytes == 1) return first_utf8_character(text);
  if (text.size() < form.unit_bytes) return {kMalformed, text.size()};
  const std::int64_t unit = code_unit(text, 0, form);
  if (!is_surrogate(unit) && unit <= kLastCodePoint) {
    return {static_cast<std::int32_t>(unit), form.unit_bytes};
  }
  if (form.unit_bytes == 4 || unit >= 0xDC00) return {kMalformed, form.unit_bytes};
  if (text.size() < 4) return {kMalformed, text.size()};
  const std::int64_t low = code_unit(text, 1, form);
  if (!is_surrogate(low) || low < 0xDC00) return {kMalformed, 2};
  return {static_cast<std::int32_t>(0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00)), 4};
}

void write_code_unit(std::int32_t unit, std::size_t unit_bytes, StringWriter& writer) {
  const std::array<char, 4> bytes = {static_cast<char>(unit >> 24), static_cast<char>(unit >> 16),
                                     static_cast<char>(unit >> 8), static_cast<char>(unit)};
  writer.add({bytes.data() + bytes.size() - unit_bytes, unit_bytes});
}

// "UTF-8" and "utf_8" are one encoding.
std::string bare_encoding_name(std::string_view encoding) {
  std::string name;
  for (const char c : encoding) {
    if (absl::ascii_isalnum(c)) name += absl::ascii_tolower(c);
  }
  return name;
}

// Null if iconv does not know the encoding. It is not asked about an empty name, which would mean
// the locale's encoding, nor about one with options, such as "//IGNORE".
IconvHandle open_converter(const std::string& name) {
  IconvHandle converter(nullptr, iconv_close);
  if (bare_encoding_name(name).empty() || name.find_first_of("/,") != std::string::npos) {
    return converter;
  }
  const iconv_t opened = iconv_open("UTF-32BE", name.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) != -1) converter.reset(opened);
  return converter;
}

}  // namespace

DecodedCharacter first_utf8_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (bytes[0] < 0x80) return {bytes[0], 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &code);
  if (length > 0) return {code, static_cast<std::size_t>(length)};
  // Finds the longest beginning that continuation bytes would make valid.
  for (std::size_t kept = std::min<std::size_t>(text.size(), 3); kept > 1; --kept) {
    std::array<utf8proc_uint8_t, 4> mended = {0x80, 0x80, 0x80, 0x80};
    std::copy_n(bytes, kept, mended.begin());
    if (utf8proc_iterate(mended.data(), std::ssize(mended), &code) > 0) return {kMalformed, kept};
  }
  return {kMalformed, 1};
}

void write_code_point(std::int32_t code, std::size_t unit_bytes, StringWriter& writer) {
  if (is_surrogate(code)) code = kReplacementCharacter;
  if (unit_bytes == 1) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto length = static_cast<std::size_t>(utf8proc_encode_char(code, bytes.data()));
    writer.add({reinterpret_cast<const char*>(bytes.data()), length});
  } else if (unit_bytes == 2 && code >= 0x10000) {
    write_code_unit(0xD800 + ((code - 0x10000) >> 10), unit_bytes, writer);
    write_code_unit(0xDC00 + (code & 0x3FF), unit_bytes, writer);
  } else {
    write_code_unit(code, unit_bytes, writer);
  }
}

TextDecoder::TextDecoder(const std::string& encoding) {
  const std::string name = bare_encoding_name(encoding);
  if (name == "utf8") return;
  const std::string_view family = std::string_view(name).substr(0, 5);
  const std::string_view order = std::string_view(name).substr(family.size());
  if ((family == "utf16" || family == "utf32") &&
      (order.empty() || order == "be" || order == "le")) {
    form_ = {.unit_bytes = family == "utf16" ? 2U : 4U, .is_little_endian = order == "le"};
    reads_byte_order_mark_ = order.empty();
    return;
  }
  // TensorFlow reads Shift JIS as Windows does, where 0x5C is a backslash and not a yen sign.
  const bool is_shift_jis = name == "shiftjis" || name == "sjis";
  for (const std::string& spelling : {is_shift_jis ? "CP932" : encoding, name}) {
    iconv_name_ = spelling;
    keeps_module_loaded_ = open_converter(spelling);
    if (keeps_module_loaded_) return;
  }
  throw UnimplementedError(cat("input_encoding '", excerpt_of(encoding),
                               "' is not an encoding that this system can convert"));
}

void TextDecoder::decode(std::string_view text, Visit visit) const {
  if (!iconv_name_.empty()) return convert(text, visit);
  UnicodeForm form = form_;
  std::size_t at = 0;
  if (reads_byte_order_mark_ && text.size() >= form.unit_bytes) {
    for (const bool is_little_endian : {false, true}) {
      if (code_unit(text, 0, {form.unit_bytes, is_little_endian}) != kByteOrderMark) continue;
      form.is_little_endian = is_little_endian;
      at = form.unit_bytes;
    }
  }
  // A byte order mark counts as part of the first character.
  for (std::size_t offset = 0; at < text.size(); offset = at) {
    const DecodedCharacter character = first_character(text.substr(at), form);
    visit(character.code, offset);
    at += character.bytes;
  }
}

// With room for one code point at a time, iconv shows where each begins.
void TextDecoder::convert(std::string_view text, Visit visit) const {
  if (text.empty()) return;
  // A converter can remember a byte order even when it is reset, and the kernels count on getting
  // the same characters each time. So each text has its own.
  const IconvHandle converter = open_converter(iconv_name_);
  if (!converter) throw ResourceExhaustedError("iconv cannot open another converter");
  char* in = const_cast<char*>(text.data());  // iconv does not write to it.
  std::size_t in_left = text.size();
  // Some converters hold a character back until they are called without input. The count of steps
  // is bounded, whatever a converter does.
  for (std::size_t step = 0; step < 8 * (text.size() + 1); ++step) {
    const std::size_t offset = text.size() - in_left;
    const bool is_flushing = in_left == 0;
    std::array<char, 4> unit{};
    char* out = unit.data();
    std::size_t out_left = unit.size();
    errno = 0;
    iconv(converter.get(), is_flushing ? nullptr : &in, &in_left, &out, &out_left);
    const bool is_cut_short = errno == EINVAL;
    if (out_left == 0) {
      visit(first_character({unit.data(), unit.size()}, {.unit_bytes = 4}).code, offset);
    } else if (is_flushing) {
      return;
    } else if (in_left > 0) {
      visit(kMalformed, offset);
      const std::size_t skipped = is_cut_short ? in_left : 1;
      in += skipped;
      in_left -= skipped;
    }
  }
}

}  // namespace kiln
