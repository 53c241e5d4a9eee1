#include "io/tensorflow/checkpoint/raw_entry.h"

#include "io/files/bytes.h"
#include "io/files/crc32c.h"
#include "io/files/wire_format.h"
#include "io/tensorflow/format/tensor_proto.h"

namespace kiln::io {

// Strings are stored as their lengths in varints, the lengths' checksum, and their characters. Both
// that checksum and the entry's take each length as four bytes.
RawEntry strings_entry(const Tensor& strings) {
  RawEntry raw;
  std::string checked;
  for (const std::string_view text : strings.values<std::string_view>()) {
    require(text.size() <= UINT32_MAX, "a string in a checkpoint is limited to 4 GiB");
    append_varint(raw.bytes, text.size());
    append_number<std::uint32_t>(checked, text.size());
  }
  const std::size_t body = checked.size();
  append_number<std::uint32_t>(checked, masked_crc32c(checked));
  for (const std::string_view text : strings.values<std::string_view>()) checked += text;

  raw.bytes.append(checked, body);
  raw.entry.set_dtype(tf::DT_STRING);
  shape_to_proto(strings.shape(), *raw.entry.mutable_shape());
  raw.entry.set_size(std::ssize(raw.bytes));
  raw.entry.set_crc32c(masked_crc32c(checked));
  return raw;
}

RawEntry string_entry(std::string_view text) { return strings_entry(Tensor::scalar(text)); }

Tensor strings_in(const RawEntry& raw, const Shape& shape, std::string_view key) {
  std::string_view rest = raw.bytes;
  require_intact(raw.entry.dtype() == tf::DT_STRING, quote(key), " does not hold strings");
  require_intact(std::cmp_less_equal(shape.num_elements(), rest.size()), quote(key),
                 " has too few strings");
  std::vector<std::uint64_t> lengths(shape.num_elements());
  for (std::uint64_t& length : lengths) {
    require_intact(take_varint(rest, length), quote(key), " has too few strings");
  }
  std::vector<std::string_view> texts;
  texts.reserve(lengths.size());
  std::size_t offset = sizeof(std::uint32_t);
  for (const std::uint64_t length : lengths) {
    texts.push_back(bytes_at(rest, offset, length));
    offset += length;
  }
  Tensor strings = Tensor::of<std::string_view>(shape, texts);
  require_intact(strings_entry(strings).entry.crc32c() == raw.entry.crc32c(), "the checksum of ",
                 quote(key), " does not match");
  return strings;
}

}  // namespace kiln::io
