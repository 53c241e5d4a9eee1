// Reading and writing Unicode code points in the encodings that TensorFlow's ops name.
#pragma once

#include <iconv.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "ops/extended/text/string_kernels.h"

namespace kiln {

inline constexpr std::int32_t kLastCodePoint = 0x10FFFF;
inline constexpr std::int32_t kReplacementCharacter = 0xFFFD;
inline constexpr std::int32_t kMalformed = -1;  // In place of a code point.

constexpr bool is_surrogate(std::int64_t code) { return code >= 0xD800 && code <= 0xDFFF; }

struct DecodedCharacter {
  std::int32_t code;
  std::size_t bytes;
};

// The first character of UTF-8 text that is not empty. As Unicode recommends, a malformed one takes
// all the bytes that could still have begun a character.
DecodedCharacter first_utf8_character(std::string_view text);

// A Unicode encoding form.
struct UnicodeForm {
  std::size_t unit_bytes = 1;
  bool is_little_endian = false;
};

// Writes a code point, big-endian. A surrogate becomes the replacement character.
void write_code_point(std::int32_t code, std::size_t unit_bytes, StringWriter& writer);

using IconvHandle = std::unique_ptr<void, int (*)(iconv_t)>;

// Decodes Unicode's own encodings itself, and others with iconv.
class TextDecoder {
 public:
  using Visit = FunctionRef<void(std::int32_t code, std::size_t offset)>;

  // Throws UnimplementedError for an encoding that the system does not have.
  explicit TextDecoder(const std::string& encoding);

  // Calls `visit` with each character, or kMalformed, and the offset of its first byte.
  void decode(std::string_view text, Visit visit) const;

 private:
  void convert(std::string_view text, Visit visit) const;

  UnicodeForm form_;
  bool reads_byte_order_mark_ = false;
  std::string iconv_name_;
  IconvHandle keeps_module_loaded_{nullptr, iconv_close};
};

}  // namespace kiln
