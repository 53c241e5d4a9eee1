// Protobuf's wire format, for looking at bytes that are not parsed into a message. LevelDB's tables
// use the same varints.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::io {

// Takes a varint off the front of `bytes`. False if it is cut short or too long.
bool take_varint(std::string_view& bytes, std::uint64_t& number);
void append_varint(std::string& bytes, std::uint64_t number);

// How a field's value is encoded. A file may hold the other numbers up to 7, which have no value.
enum class WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct WireField {
  int number = 0;
  WireType type = WireType::kVarint;
  std::string_view value{};  // Empty for a varint.
  std::uint64_t size = 0;    // Of the value, as the field declares it.

  // False if the bytes end before the value does.
  bool is_whole() const { return value.size() == size; }
};

// Takes a field off the front of `message`. Nothing if its tag or its length cannot be read.
std::optional<WireField> take_field(std::string_view& message);
// Appends a length-delimited field.
void append_field(std::string& message, int number, std::string_view value);

}  // namespace kiln::io
