// Text as editors on Windows save it.
#include "io/files/text_encoding.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace kiln::test {
namespace {

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string normalized(std::string bytes) {
  io::normalize_text(bytes);
  return bytes;
}

TEST(TextEncoding, Utf16OfEitherByteOrderBecomesUtf8) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(normalized(utf16(u"a\u00E9\u20AC\U0001F525", big_endian)),
              "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xa5");
  }
}

TEST(TextEncoding, DamagedUtf16KeepsTheRestOfItsText) {
  const std::u16string half_a_pair = {u'a', char16_t{0xD83D}, u'z'};
  EXPECT_EQ(normalized(utf16(half_a_pair, false)), "a\xef\xbf\xbdz");
  EXPECT_EQ(normalized(utf16(u"ab", false) + "\n"), "ab");
}

}  // namespace
}  // namespace kiln::test
