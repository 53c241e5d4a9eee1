#include "io/tensorflow/checkpoint/slice.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "io/files/bytes.h"
#include "runtime/tensor/strings.h"

namespace kiln::io {
namespace {

// Appends a number in TensorFlow's "ordered code", whose bytes sort as the numbers do. A number is
// big-endian, after as many one bits as it has bytes; a negative one is the complement of that. So
// 5 is 0x85, 300 is 0xC1 0x2C, and -1 is 0x7F.
void append_ordered(std::string& key, std::int64_t number) {
  const auto magnitude = static_cast<std::uint64_t>(number < 0 ? ~number : number);
  const int length = static_cast<int>(std::bit_width(magnitude) / 7) + 1;
  for (int i = 0; i < length; ++i) {
    const int shift = 8 * (length - 1 - i);
    const std::uint64_t digits = shift < 64 ? magnitude >> shift : 0;
    const unsigned marks = 0xFF00U >> std::clamp(length - (8 * i), 0, 8);
    key += static_cast<char>(number < 0 ? ~(digits | marks) : digits | marks);
  }
}

}  // namespace

Slice::Slice(const Shape& whole, std::vector<Extent> extents)
    : whole_(whole), extents_(std::move(extents)) {
  require(whole.is_fully_defined() && whole.rank() == std::ssize(extents_), "a slice of rank ",
          extents_.size(), " cannot be part of a tensor of shape ", whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const auto [start, length] = extents_[axis];
    require(
        length == kAll ? start == 0 : start >= 0 && length >= 0 && start <= whole[axis] - length,
        "a slice lies outside its tensor of shape ", whole);
  }
}

Slice Slice::parse(std::string_view spec) {
  const auto number = [spec](const std::string& text) {
    std::int64_t value = 0;
    if (!absl::SimpleAtoi(text, &value)) fail("the saver has the bad slice ", quote(spec));
    return value;
  };
  const std::vector<std::string> words = absl::StrSplit(std::string(spec), ' ');
  Shape whole;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) whole.push_back(number(words[i]));
  std::vector<Extent> extents;
  for (const auto part : absl::StrSplit(words.back(), ':', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> range = absl::StrSplit(part, absl::MaxSplits(',', 1));
    extents.push_back(part == "-" ? Extent() : Extent{number(range.first), number(range.second)});
  }
  return {whole, std::move(extents)};
}

Slice Slice::all_of(const Shape& whole) { return {whole, std::vector<Extent>(whole.rank())}; }

std::string Slice::spec_of(const tf::SaveSliceInfoDef& part) {
  std::string spec;
  for (const std::int64_t size : part.full_shape()) spec += cat(size, " ");
  for (int axis = 0; axis < std::min(part.var_offset_size(), part.var_shape_size()); ++axis) {
    spec += cat(axis == 0 ? "" : ":", part.var_offset(axis), ",", part.var_shape(axis));
  }
  return spec;
}

Slice Slice::from_proto(const Shape& whole, const tf::TensorSliceProto& proto) {
  std::vector<Extent> extents;
  for (const auto& extent : proto.extent()) {
    const bool has_length = extent.has_length_case() == tf::TensorSliceProto::Extent::kLength;
    extents.push_back({extent.start(), has_length ? extent.length() : kAll});
  }
  return {whole, std::move(extents)};
}

void Slice::to_proto(tf::TensorSliceProto& proto) const {
  for (const auto [start, length] : extents_) {
    auto& extent = *proto.add_extent();
    extent.set_start(start);
    if (length != kAll) extent.set_length(length);
  }
}

void Slice::to_proto(tf::SaveSliceInfoDef& proto) const {
  const Shape part = shape();
  for (int axis = 0; axis < whole_.rank(); ++axis) {
    proto.add_full_shape(whole_[axis]);
    proto.add_var_offset(extents_[axis].start);
    proto.add_var_shape(part[axis]);
  }
}

Shape Slice::shape() const {
  Shape shape = whole_;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (extents_[axis].length != kAll) shape.set(axis, extents_[axis].length);
  }
  return shape;
}

std::optional<Slice> Slice::overlap_with(const Slice& other) const {
  const Shape own = shape();
  const Shape others = other.shape();
  std::vector<Extent> extents;
  for (int axis = 0; axis < own.rank(); ++axis) {
    const std::int64_t offset = other.extents_[axis].start - extents_[axis].start;
    const std::int64_t start = std::max<std::int64_t>(offset, 0);
    const std::int64_t end = std::min(offset + others[axis], own[axis]);
    if (end <= start) return std::nullopt;
    extents.push_back({start, end - start});
  }
  return Slice(own, std::move(extents));
}

std::string Slice::key(std::string_view name) const {
  std::string key(1, '\0');
  for (const char byte : name) {
    key += byte;
    if (byte == '\0' || byte == '\xff') key += static_cast<char>(~byte);
  }
  key += {'\0', '\1'};  // The name's end. Then the rank, after its length in bytes.
  key +=
      extents_.empty() ? std::string{'\0'} : std::string{'\1', static_cast<char>(extents_.size())};
  for (const auto [start, length] : extents_) {
    append_ordered(key, start);
    append_ordered(key, length);
  }
  return key;
}

// Calls `copy` with the offsets in the whole and in the part, and the size, of each row, in bytes.
template <class Copy>
void Slice::for_each_run(std::size_t element_size, const Copy& copy) const {
  const Shape part = shape();
  const std::int64_t count = part.num_elements();
  const std::int64_t row = part.rank() == 0 ? 1 : part[-1];
  for (std::int64_t first = 0; first < count; first += row) {
    std::int64_t offset = 0;
    std::int64_t stride = 1;
    std::int64_t rest = first;
    for (int axis = part.rank() - 1; axis >= 0; --axis) {
      offset += (extents_[axis].start + (rest % part[axis])) * stride;
      rest /= part[axis];
      stride *= whole_[axis];
    }
    copy(offset * element_size, first * element_size, row * element_size);
  }
}

Tensor Slice::cut_from(const Tensor& whole) const {
  Tensor part = TensorAccess::uninitialized(whole.dtype(), shape());
  const auto* from = static_cast<const char*>(whole.data());
  auto* to = static_cast<char*>(part.mutable_data());
  for_each_run(size_of(whole.dtype()),
               [=](std::size_t in_whole, std::size_t in_part, std::size_t size) {
                 std::memcpy(to + in_part, from + in_whole, size);
               });
  own_characters(part);
  return part;
}

void Slice::paste(const Tensor& part, Tensor& whole) const {
  const auto* from = static_cast<const char*>(part.data());
  auto* to = static_cast<char*>(whole.mutable_data());
  for_each_run(size_of(whole.dtype()),
               [=](std::size_t in_whole, std::size_t in_part, std::size_t size) {
                 std::memcpy(to + in_whole, from + in_part, size);
               });
  own_characters(whole);
}

}  // namespace kiln::io
