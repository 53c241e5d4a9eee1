#include "io/ops/lookup/vocabulary.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "io/files/file.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln::io {
namespace {

constexpr DTypeSet kWholeLineTypes = DTypeSet::of({DType::kString, DType::kInt32, DType::kInt64});

void check_index(const char* what, std::int64_t index, DType dtype) {
  require(index >= VocabularyFormat::kWholeLine, what, " index cannot be ", index);
  require(index != VocabularyFormat::kLineNumber || dtype == DType::kInt64, what,
          " index for line number requires a dtype of int64, got ", dtype);
  require(index != VocabularyFormat::kWholeLine || kWholeLineTypes.contains(dtype), what,
          " index for whole line requires a string or an integer, got ", dtype);
  require(kWholeLineTypes.contains(dtype) || kFloats.contains(dtype), "Data type ", dtype,
          " not supported in a vocabulary.");
}

struct VocabularyLine {
  std::string_view text;
  std::int64_t number = 0;
};

std::string_view column_of(const VocabularyLine& line, std::int64_t index, char delimiter) {
  if (index == VocabularyFormat::kWholeLine) return line.text;
  std::string_view rest = line.text;
  for (std::int64_t column = 0; column < index; ++column) {
    const std::size_t end = rest.find(delimiter);
    if (end == std::string_view::npos) {
      fail("Invalid number of columns in line ", line.number, " (", quote(line.text),
           "): it has no column ", index);
    }
    rest.remove_prefix(end + 1);
  }
  return rest.substr(0, rest.find(delimiter));
}

template <class T>
T plus_offset(T number, std::int64_t offset) {
  return static_cast<T>(static_cast<std::uint64_t>(number) + static_cast<std::uint64_t>(offset));
}

// Sets element `line.number` of `elements`.
void parse_field(const VocabularyLine& line, const VocabularyFormat& format, std::int64_t index,
                 DType dtype, std::byte* elements) {
  void* element = elements + (line.number * size_of(dtype));
  if (index == VocabularyFormat::kLineNumber) {
    *static_cast<std::int64_t*>(element) = plus_offset(line.number, format.offset);
    return;
  }
  const std::string_view field = column_of(line, index, format.delimiter);
  const absl::string_view digits(field.data(), field.size());
  bool is_valid = true;
  if (dtype == DType::kString) {
    *static_cast<std::string_view*>(element) = field;
  } else if (dtype == DType::kInt32) {
    // TensorFlow adds the offset to an int32 column too, though not to an int64 one.
    std::int32_t number = 0;
    is_valid = absl::SimpleAtoi(digits, &number);
    *static_cast<std::int32_t*>(element) = plus_offset(number, format.offset);
  } else if (dtype == DType::kInt64) {
    is_valid = absl::SimpleAtoi(digits, static_cast<std::int64_t*>(element));
  } else if (dtype == DType::kFloat32) {
    is_valid = absl::SimpleAtof(digits, static_cast<float*>(element));
  } else {
    is_valid = absl::SimpleAtod(digits, static_cast<double*>(element));
  }
  if (!is_valid) {
    fail("Field ", quote(field), " in line ", line.number, " is not a valid ", dtype, ".");
  }
}

}  // namespace

void check_format(const VocabularyFormat& format) {
  check_index("Key", format.key_index, format.key_dtype);
  check_index("Value", format.value_index, format.value_dtype);
  require(format.vocab_size == -1 || format.vocab_size > 0,
          "vocab_size must be positive, or -1 for all lines, but is ", format.vocab_size);
}

std::string_view drop_carriage_returns(std::span<char> text) {
  return {text.begin(), std::remove(text.begin(), text.end(), '\r')};
}

std::int64_t count_entries(std::string_view text, const VocabularyFormat& format) {
  require(!text.empty(), "the vocabulary is empty");
  const std::int64_t lines = std::ranges::count(text, '\n') + (text.back() == '\n' ? 0 : 1);
  require(format.vocab_size <= lines, "Invalid vocab_size: expected ", format.vocab_size,
          " but got ", lines);
  return format.vocab_size == -1 ? lines : format.vocab_size;
}

void parse_entries(std::string_view text, const VocabularyFormat& format, std::int64_t count,
                   std::byte* keys, std::byte* values) {
  for (std::int64_t number = 0; number < count; ++number) {
    const VocabularyLine line{text.substr(0, text.find('\n')), number};
    require(!line.text.empty(), "Invalid content: empty line found at line ", number, ".");
    parse_field(line, format, format.key_index, format.key_dtype, keys);
    parse_field(line, format, format.value_index, format.value_dtype, values);
    text.remove_prefix(std::min(text.size(), line.text.size() + 1));
  }
}

}  // namespace kiln::io
