#include "io/files/wire_format.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

namespace kiln::io {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr std::size_t kLongestVarint = 10;

// A stream over as much of `bytes` as `count` varints can take.
CodedInputStream stream_for_varints(std::string_view bytes, std::size_t count) {
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(std::min(bytes.size(), count * kLongestVarint)));
}

}  // namespace

bool take_varint(std::string_view& bytes, std::uint64_t& number) {
  CodedInputStream stream = stream_for_varints(bytes, 1);
  if (!stream.ReadVarint64(&number)) return false;
  bytes.remove_prefix(stream.CurrentPosition());
  return true;
}

void append_varint(std::string& bytes, std::uint64_t number) {
  std::array<std::uint8_t, kLongestVarint> varint = {};
  bytes.append(varint.data(), CodedOutputStream::WriteVarint64ToArray(number, varint.data()));
}

std::optional<WireField> take_field(std::string_view& message) {
  CodedInputStream stream = stream_for_varints(message, 2);
  std::uint32_t tag = 0;
  if (!stream.ReadVarint32(&tag)) return std::nullopt;
  WireField field{.number = static_cast<int>(tag >> 3), .type = static_cast<WireType>(tag & 7)};

  std::uint64_t varint = 0;
  const bool has_varint = field.type == WireType::kVarint || field.type == WireType::kDelimited;
  if (has_varint && !stream.ReadVarint64(&varint)) return std::nullopt;
  message.remove_prefix(stream.CurrentPosition());

  if (field.type == WireType::kDelimited) field.size = varint;
  if (field.type == WireType::kFixed64) field.size = sizeof(std::uint64_t);
  if (field.type == WireType::kFixed32) field.size = sizeof(std::uint32_t);
  field.value = message.substr(0, field.size);
  message.remove_prefix(field.value.size());
  return field;
}

void append_field(std::string& message, int number, std::string_view value) {
  append_varint(message, (number << 3) | static_cast<int>(WireType::kDelimited));
  append_varint(message, value.size());
  message += value;
}

}  // namespace kiln::io
