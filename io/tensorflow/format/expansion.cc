#include "io/tensorflow/format/expansion.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "io/files/bytes.h"
#include "io/tensorflow/format/graph.pb.h"
#include "runtime/base/machine_memory.h"
#include "runtime/graph/change.h"

namespace kiln::io {
namespace {

namespace pb = google::protobuf;

// About what each kind of field takes once parsed, beyond its own bytes.
constexpr std::uint64_t kMessageBytes = 96;
constexpr std::uint64_t kStringBytes = 48;
constexpr std::uint64_t kNumberBytes = 8;
// Protobuf's parser goes no deeper.
constexpr std::size_t kDeepest = 100;

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

// The graph that is made from the messages needs the other half.
void check_memory(std::uint64_t bytes) {
  if (bytes <= machine_memory() / 2) return;
  throw ResourceExhaustedError(cat("once parsed, it would take more than ",
                                   format_bytes(machine_memory() / 2),
                                   ", half of the machine's memory limit"));
}

// Takes a field's value off the front of `bytes`. False if it is cut short.
bool take_value(std::string_view& bytes, std::uint64_t wire_type, std::string_view& value) {
  std::uint64_t size = wire_type == kFixed64 ? 8 : wire_type == kFixed32 ? 4 : 0;
  if (wire_type == kVarint) return take_varint(bytes, size);
  if ((wire_type == kSized && !take_varint(bytes, size)) || size > bytes.size()) return false;
  value = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return true;
}

bool holds_varints(const pb::FieldDescriptor& field) {
  return field.is_packable() && field.type() != pb::FieldDescriptor::TYPE_FLOAT &&
         field.type() != pb::FieldDescriptor::TYPE_DOUBLE;
}

}  // namespace

void check_binary_expansion(std::string_view bytes, const pb::Descriptor& type) {
  // Nothing smaller can reach a limit, short of a machine with under 200 MiB.
  if (bytes.size() < std::size_t{1} << 20) return;
  std::vector<std::pair<const pb::Descriptor*, std::string_view>> open = {{&type, bytes}};
  const pb::Descriptor* node_type = tf::NodeDef::descriptor();
  std::uint64_t memory = 0;
  std::size_t nodes = 0;
  while (!open.empty() && open.size() <= kDeepest + 1) {
    auto& [parent, rest] = open.back();
    std::uint64_t tag = 0;
    std::string_view value;
    if (!take_varint(rest, tag) || !take_value(rest, tag & 7, value)) {
      open.pop_back();
      continue;
    }
    const pb::FieldDescriptor* field = parent->FindFieldByNumber(static_cast<int>(tag >> 3));
    if ((tag & 7) != kSized) {
      // A field that Kiln does not know is kept with its number.
      memory += field != nullptr ? kNumberBytes : kStringBytes;
    } else if (field == nullptr || field->message_type() == nullptr) {
      const bool widens = field != nullptr && holds_varints(*field);
      memory += kStringBytes + (value.size() * (widens ? kNumberBytes : 1));
    } else {
      memory += kMessageBytes;
      if (field->message_type() == node_type && ++nodes > kMostNodes) {
        throw ResourceExhaustedError("it is past the limit of 10 million nodes");
      }
      open.emplace_back(field->message_type(), value);
    }
    check_memory(memory);
  }
}

void check_text_expansion(std::string_view text) {
  const auto count = [&](char mark) -> std::uint64_t { return std::ranges::count(text, mark); };
  check_memory(((count('{') + count('<')) * kMessageBytes) +
               ((count('"') + count('\'')) * kStringBytes / 2) + (count(',') * kNumberBytes));
}

}  // namespace kiln::io
