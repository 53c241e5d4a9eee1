#include "io/files/text_encoding.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string_view>

#include "io/files/system_call.h"

namespace kiln::io {
namespace {

// `bytes` begins with a byte order mark. An incomplete character at its end is dropped.
std::string utf16_to_utf8(std::string& bytes) {
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw_system_error("read UTF-16");
  const std::unique_ptr<void, int (*)(iconv_t)> cleanup(converter, iconv_close);

  std::string text(bytes.size() / 2 * 3, '\0');  // Two bytes become three at most.
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  constexpr auto kFailed = static_cast<std::size_t>(-1);
  while (iconv(converter, &in, &in_left, &out, &out_left) == kFailed && errno == EILSEQ) {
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

void normalize_text(std::string& bytes) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) bytes = utf16_to_utf8(bytes);
  while (bytes.starts_with(kUtf8Mark)) bytes.erase(0, kUtf8Mark.size());
}

}  // namespace kiln::io
