#include "io/tensorflow/checkpoint/raw_entry.h"

#include "io/files/bytes.h"
#include "io/files/wire_format.h"
#include "io/tensorflow/checkpoint/crc32c.h"

namespace kiln::io {

// A string is stored as its length in a varint, the length's checksum, and the text. Both that
// checksum and the entry's take the length as four bytes.
RawEntry string_entry(std::string_view text) {
  std::string length;
  append_number<std::uint32_t>(length, text.size());
  std::string body;
  append_number<std::uint32_t>(body, masked_crc32c(length));
  body += text;

  RawEntry raw;
  append_varint(raw.bytes, text.size());
  raw.bytes += body;
  raw.entry.set_dtype(tf::DT_STRING);
  raw.entry.mutable_shape();
  raw.entry.set_size(std::ssize(raw.bytes));
  raw.entry.set_crc32c(masked_crc32c(length + body));
  return raw;
}

std::string_view string_in(const RawEntry& raw, std::string_view key) {
  std::string_view rest = raw.bytes;
  std::uint64_t length = 0;
  require_intact(raw.entry.dtype() == tf::DT_STRING && take_varint(rest, length), quote(key),
                 " is not a string");
  const std::string_view text = bytes_at(rest, sizeof(std::uint32_t), length);
  require_intact(string_entry(text).entry.crc32c() == raw.entry.crc32c(), "the checksum of ",
                 quote(key), " does not match");
  return text;
}

}  // namespace kiln::io
