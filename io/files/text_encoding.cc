#include "io/files/text_encoding.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string_view>

#include "io/files/file.h"
#include "io/files/system_call.h"

namespace kiln::io {
namespace {

using Converter = std::unique_ptr<void, int (*)(iconv_t)>;
constexpr auto kFailed = static_cast<std::size_t>(-1);

Converter converter_to_utf8(const char* encoding) {
  const iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw_system_error(cat("read ", encoding));
  return {converter, iconv_close};
}

// `bytes` begins with a byte order mark. An incomplete character at its end is dropped.
std::string utf16_to_utf8(std::string& bytes) {
  const Converter converter = converter_to_utf8("UTF-16");
  std::string text(bytes.size() / 2 * 3, '\0');  // Two bytes become three at most.
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  while (iconv(converter.get(), &in, &in_left, &out, &out_left) == kFailed && errno == EILSEQ) {
    // Half of a surrogate pair becomes the replacement character, as editors show it.
    constexpr std::string_view kReplacement = "\xef\xbf\xbd";
    out += kReplacement.copy(out, kReplacement.size());
    out_left -= kReplacement.size();
    in += 2;
    in_left -= 2;
  }
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

void utf32_to_utf8(std::span<std::string> texts) {
  const Converter converter = converter_to_utf8("UTF-32LE");
  for (std::string& wide : texts) {
    std::string text(wide.size(), '\0');
    char* in = wide.data();
    char* out = text.data();
    std::size_t in_left = wide.size();
    std::size_t out_left = text.size();
    require_intact(iconv(converter.get(), &in, &in_left, &out, &out_left) != kFailed,
                   "a string holds a number that is no Unicode character");
    wide = text.substr(0, text.size() - out_left);
  }
}

void normalize_text(std::string& bytes) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) bytes = utf16_to_utf8(bytes);
  while (bytes.starts_with(kUtf8Mark)) bytes.erase(0, kUtf8Mark.size());
}

}  // namespace kiln::io
