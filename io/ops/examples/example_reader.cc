#include "io/ops/examples/example_reader.h"

#include <array>
#include <cstring>

#include "io/files/wire_format.h"

namespace kiln::io {
namespace {

// The tags of field 1, which holds the values in each of the three kinds of list.
constexpr char kVarintTag = 0x08;
constexpr char kDelimitedTag = 0x0a;
constexpr char kFloatTag = 0x0d;

std::optional<WireField> take_delimited(std::string_view& message) {
  const std::optional<WireField> field = take_field(message);
  if (!field || field->type != WireType::kDelimited || !field->is_whole()) return std::nullopt;
  return field;
}

// Takes one item off a message whose only field is a repeated one.
std::optional<std::string_view> take_item(std::string_view& message) {
  const std::optional<WireField> field = take_delimited(message);
  if (!field || field->number != 1) return std::nullopt;
  return field->value;
}

bool visit_map(FeatureMap map, std::string_view entries, VisitEntry visit) {
  while (!entries.empty()) {
    std::optional<std::string_view> entry = take_item(entries);
    if (!entry) return false;
    std::string_view key;
    std::string_view value;
    while (!entry->empty()) {
      const std::optional<WireField> field = take_delimited(*entry);
      if (!field || (field->number != 1 && field->number != 2)) return false;
      (field->number == 1 ? key : value) = field->value;
    }
    visit(map, key, value);
  }
  return true;
}

bool is_known_wire_type(WireType type) {
  return type == WireType::kVarint || type == WireType::kFixed64 || type == WireType::kDelimited ||
         type == WireType::kFixed32;
}

template <class T>
void put_value(std::byte* out, std::int64_t index, const T& value) {
  if (out != nullptr) std::memcpy(out + (index * sizeof(T)), &value, sizeof(T));
}

std::optional<std::int64_t> read_strings(std::string_view list, std::byte* out) {
  std::int64_t count = 0;
  while (!list.empty()) {
    const std::optional<std::string_view> text = take_item(list);
    if (!text) return std::nullopt;
    put_value(out, count++, *text);
  }
  return count;
}

// Numbers are either packed into one field, or each have a tag. Like TensorFlow, this and
// read_int64s() read no further than the first packed field.
std::optional<std::int64_t> read_floats(std::string_view list, std::byte* out) {
  if (list.starts_with(kDelimitedTag)) {
    const std::optional<std::string_view> packed = take_item(list);
    if (!packed) return std::nullopt;
    const std::size_t count = packed->size() / sizeof(float);
    if (out != nullptr && count > 0) std::memcpy(out, packed->data(), count * sizeof(float));
    return static_cast<std::int64_t>(count);
  }
  std::int64_t count = 0;
  for (; !list.empty(); list.remove_prefix(1 + sizeof(float))) {
    if (list.size() <= sizeof(float) || list.front() != kFloatTag) return std::nullopt;
    float value = 0;
    std::memcpy(&value, &list[1], sizeof(float));
    put_value(out, count++, value);
  }
  return count;
}

std::optional<std::int64_t> read_int64s(std::string_view list, std::byte* out) {
  const bool is_packed = list.starts_with(kDelimitedTag);
  if (is_packed) {
    const std::optional<std::string_view> packed = take_item(list);
    if (!packed) return std::nullopt;
    list = *packed;
  }
  std::int64_t count = 0;
  while (!list.empty()) {
    if (!is_packed) {
      if (list.front() != kVarintTag) return std::nullopt;
      list.remove_prefix(1);
    }
    std::uint64_t value = 0;
    if (!take_varint(list, value)) return std::nullopt;
    put_value(out, count++, value);
  }
  return count;
}

}  // namespace

bool visit_entries(std::string_view record, bool has_feature_lists, VisitEntry visit) {
  while (!record.empty()) {
    const std::optional<WireField> field = take_field(record);
    if (!field || !is_known_wire_type(field->type)) return false;
    const bool is_delimited = field->type == WireType::kDelimited;
    if (is_delimited && (field->number == 1 || (field->number == 2 && has_feature_lists))) {
      const auto map = static_cast<FeatureMap>(field->number);
      if (!field->is_whole() || !visit_map(map, field->value, visit)) return false;
    } else if (!field->is_whole() && !is_delimited) {
      // TensorFlow skips an unknown field with a length even if the record ends inside it.
      return false;
    }
  }
  return true;
}

std::optional<std::string_view> take_step(std::string_view& feature_list) {
  return take_item(feature_list);
}

std::optional<FeatureValues> values_of_feature(std::string_view feature) {
  constexpr std::array kDTypeOfField = {DType::kString, DType::kFloat32, DType::kInt64};
  if (feature.empty()) return FeatureValues();
  const std::optional<WireField> field = take_delimited(feature);
  if (!field || field->number < 1 || field->number > std::ssize(kDTypeOfField)) return std::nullopt;
  return FeatureValues{.dtype = kDTypeOfField[field->number - 1], .encoded = field->value};
}

std::optional<std::int64_t> read_values(const FeatureValues& values, std::byte* out) {
  if (values.dtype == DType::kFloat32) return read_floats(values.encoded, out);
  if (values.dtype == DType::kInt64) return read_int64s(values.encoded, out);
  return read_strings(values.encoded, out);
}

}  // namespace kiln::io
