#include "io/tensorflow/format/expansion.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "io/files/wire_format.h"
#include "io/tensorflow/format/graph.pb.h"
#include "runtime/base/check.h"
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

// The messages may take half of the memory, since the graph that is made from them needs as much.
void check_memory(std::uint64_t bytes) {
  if (bytes <= machine_memory() / 2) return;
  throw ResourceExhaustedError(cat("once parsed, it would take more than ",
                                   format_bytes(machine_memory() / 2),
                                   ", half of the machine's memory limit"));
}

bool holds_varints(const pb::FieldDescriptor& field) {
  return field.is_packable() && field.type() != pb::FieldDescriptor::TYPE_FLOAT &&
         field.type() != pb::FieldDescriptor::TYPE_DOUBLE;
}

}  // namespace

void check_binary_expansion(std::string_view bytes, const pb::Descriptor& type) {
  // Nothing smaller can reach a limit, short of a machine with under 200 MiB.
  if (bytes.size() < std::size_t{1} << 20) return;
  // The messages that the walk is inside, outermost first, with the bytes that are left of each.
  std::vector<std::pair<const pb::Descriptor*, std::string_view>> open = {{&type, bytes}};
  const pb::Descriptor* node_type = tf::NodeDef::descriptor();
  std::uint64_t memory = 0;
  std::size_t nodes = 0;
  while (!open.empty() && open.size() <= kDeepest + 1) {
    auto& [parent, rest] = open.back();
    const std::optional<WireField> found = take_field(rest);
    if (!found || !found->is_whole()) {
      open.pop_back();
      continue;
    }
    const pb::FieldDescriptor* field = parent->FindFieldByNumber(found->number);
    if (found->type != WireType::kDelimited) {
      // A field that Kiln does not know is kept with its number.
      memory += field != nullptr ? kNumberBytes : kStringBytes;
    } else if (field == nullptr || field->message_type() == nullptr) {
      const bool widens = field != nullptr && holds_varints(*field);
      memory += kStringBytes + (found->value.size() * (widens ? kNumberBytes : 1));
    } else {
      memory += kMessageBytes;
      if (field->message_type() == node_type && ++nodes > kMostNodes) {
        throw ResourceExhaustedError("it is past the limit of 10 million nodes");
      }
      open.emplace_back(field->message_type(), found->value);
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
