#include "io/arrays/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <vector>

#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "io/files/text_encoding.h"
#include "kiln/io/npy.h"
#include "runtime/base/warning.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/strings.h"

namespace kiln::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// How the elements lie in the file.
struct Format {
  DType dtype = DType::kInvalid;
  std::size_t size = 0;  // Of an element.
  std::size_t word = 0;  // Of the parts of an element that have a byte order.
};

struct Header {
  Format format;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict. This is the rest of it, from the value of `key` on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const std::size_t at = dict.find(key);
  require_intact(at != std::string_view::npos, "its header has no '", key, "'");
  return skip(skip(dict.substr(at + key.size()), "'\" "), ": ");
}

Shape parse_shape(std::string_view text) {
  require_intact(text.starts_with('('), "its header has no shape");
  Shape shape;
  // Python 2 wrote "3L".
  for (text = skip(text.substr(1), " "); !text.starts_with(')'); text = skip(text, "L, ")) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    require_intact(error == std::errc() && size >= 0, "its header has a bad shape");
    shape.push_back(size);
    text.remove_prefix(end - text.data());
  }
  return shape;
}

// The header's dtype as NumPy spells it, such as "<f4"; or "[('x', '<f4')]" for records.
std::string_view dtype_code(std::string_view dict) {
  const std::string_view descr = skip(value_of(dict, "descr"), "'\"");
  return descr.substr(0, descr.starts_with('[') ? descr.find(']') + 1 : descr.find_first_of("'\""));
}

// The integers that a quantized dtype stores; any other dtype itself.
DType stored_dtype(DType dtype) {
  return dispatch<kStorable>(dtype, []<class T>() {
    return QuantizedInteger<T> ? kDTypeOf<decltype(plain_value(T{}))> : kDTypeOf<T>;
  });
}

std::string numpy_descr(DType dtype) {
  return cat(size_of(dtype) == 1 ? "|" : "<", traits_of(dtype).numpy_code);
}

// "S5" has five bytes for each string, and "U5" five characters of four bytes.
std::optional<Format> find_string_format(std::string_view code) {
  const std::size_t word = code.starts_with('U') ? 4 : 1;
  std::uint32_t length = 0;
  const auto [end, error] = std::from_chars(code.data() + 1, code.data() + code.size(), length);
  if (error != std::errc() || end != code.data() + code.size()) return std::nullopt;
  return Format{.dtype = DType::kString, .size = length * word, .word = word};
}

// Nothing if a tensor cannot hold such elements.
std::optional<Format> find_format(std::string_view descr) {
  const std::string_view code = skip(descr, "<>|=");
  if (code.starts_with('S') || code.starts_with('U')) return find_string_format(code);
  DType dtype = dtype_from_numpy_code(code);
  // TensorFlow gives NumPy a quantized integer as a record of one field.
  for (DTypeSet rest = kQuantized; rest.size() > 0; rest = rest.without(rest.first())) {
    if (descr == cat("[('", rest.first(), "', '", numpy_descr(stored_dtype(rest.first())), "')]")) {
      dtype = rest.first();
    }
  }
  if (dtype == DType::kInvalid) return std::nullopt;
  const std::size_t size = size_of(dtype);
  return Format{.dtype = dtype, .size = size, .word = is_complex(dtype) ? size / 2 : size};
}

std::string describe_dtype(std::string_view code) {
  if (code.starts_with('[') || code.empty()) return "records";
  const std::string_view letter = skip(code, "<>|=").substr(0, 1);
  const char* what = letter == "S" || letter == "U"   ? "strings"
                     : letter == "O"                  ? "pickled Python objects"
                     : letter == "c"                  ? "complex numbers"
                     : letter == "M" || letter == "m" ? "times"
                                                      : "values";
  return cat(what, " of the NumPy dtype ", quote(code));
}

// The header's text, which the elements follow.
std::string_view header_text(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) throw_wrong_kind(bytes, "a .npy file");
  const auto version = number_at<std::uint8_t>(bytes, kMagic.size());
  require_intact(version >= 1 && version <= 3, "it claims version ", version);
  return version == 1 ? bytes_at(bytes, 10, number_at<std::uint16_t>(bytes, 8))
                      : bytes_at(bytes, 12, number_at<std::uint32_t>(bytes, 8));
}

Header parse_header(std::string_view dict) {
  const std::string_view descr = dtype_code(dict);
  const std::optional<Format> format = find_format(descr);
  if (!format) {
    throw UnimplementedError(cat("an array of ", describe_dtype(descr),
                                 " is not supported: save an array of numbers, bools or strings"));
  }
  const std::string_view order = value_of(dict, "fortran_order");
  require_intact(order.starts_with("True") || order.starts_with("False"),
                 "its header has a bad 'fortran_order'");
  return {.format = *format,
          .big_endian = descr.starts_with('>'),
          .fortran_order = order.starts_with("True"),
          .shape = parse_shape(value_of(dict, "shape"))};
}

// Copies the elements to `out` in row-major and little-endian order.
void reorder_elements(const Header& header, std::string_view data, char* out) {
  const Shape& shape = header.shape;
  const std::size_t size = header.format.size;
  const std::int64_t count = shape.num_elements();
  if (count == 0) return;
  if (!header.big_endian && !header.fortran_order) {
    data.copy(out, count * size);
    return;
  }
  std::array<std::int64_t, kMaxRank> strides = {};
  std::int64_t stride = 1;
  for (int i = 0; i < shape.rank(); ++i) {
    const int axis = header.fortran_order ? i : shape.rank() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  std::array<std::int64_t, kMaxRank> position = {};
  std::int64_t source = 0;
  for (std::int64_t i = 0; i < count; ++i, out += size) {
    data.copy(out, size, source * size);
    for (std::size_t at = 0; header.big_endian && at < size; at += header.format.word) {
      std::reverse(out + at, out + at + header.format.word);
    }
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      source += strides[axis];
      if (++position[axis] < shape[axis]) break;
      source -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
}

// NumPy pads each string with zeros, and so no string of its own ends in one.
Tensor decode_strings(const Header& header, std::string_view data) {
  const auto [dtype, size, word] = header.format;
  const auto count = static_cast<std::size_t>(header.shape.num_elements());
  std::string padded(count * size, '\0');
  reorder_elements(header, data, padded.data());
  Tensor tensor = TensorAccess::uninitialized(dtype, header.shape);
  const std::span strings(static_cast<std::string_view*>(tensor.mutable_data()), count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view text = std::string_view(padded).substr(i * size, size);
    strings[i] = text.substr(0, (text.find_last_not_of('\0') + word) / word * word);
  }
  if (word == 1) {
    own_characters(tensor);
    return tensor;
  }
  std::vector<std::string> texts(strings.begin(), strings.end());
  utf32_to_utf8(texts);
  return Tensor::of<std::string>(header.shape, texts);
}

// One row of bytes for each string.
Tensor padded_strings(const Tensor& tensor) {
  const Values<std::string_view> strings = tensor.values<std::string_view>();
  std::size_t width = 1;
  for (const std::string_view text : strings) width = std::max(width, text.size());
  Tensor rows(DType::kUInt8, {tensor.num_elements(), static_cast<std::int64_t>(width)});
  auto* next = static_cast<char*>(rows.mutable_data());
  for (const std::string_view text : strings) text.copy(std::exchange(next, next + width), width);
  if (std::ranges::any_of(strings, [](std::string_view text) { return text.ends_with('\0'); })) {
    print_warning(
        "a string ends in a zero byte, which a reader of the .npy file takes for padding");
  }
  return rows;
}

std::string npy_header(const std::string& descr, const Shape& shape) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += cat(sizes.empty() ? "" : ", ", size);
  std::string dict = cat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (", sizes,
                         shape.rank() == 1 ? "," : "", "), }");
  constexpr std::size_t kPreamble = 10;
  dict.append(kAlignment - 1 - ((kPreamble + dict.size()) % kAlignment), ' ');
  dict += '\n';
  std::string header(kMagic);
  append_number<std::uint16_t>(header, 1);  // Version 1.0.
  append_number<std::uint16_t>(header, dict.size());
  return header + dict;
}

}  // namespace

std::optional<std::string> unsupported_elements(std::string_view bytes, bool only_real) {
  const std::string_view code = dtype_code(header_text(bytes));
  const std::optional<Format> format = find_format(code);
  if (format && (!only_real || (kAllNumbers | kBools).contains(format->dtype))) return std::nullopt;
  return describe_dtype(code);
}

Tensor widened_array(const Tensor& tensor) {
  return tensor.converted(tensor.dtype() == DType::kUInt64 ? DType::kInt64
                                                           : widened(tensor.dtype()));
}

Tensor decode_npy(std::string_view bytes) {
  if (kind_of(bytes) == FileKind::kPickledNpy) throw_wrong_kind(bytes, "an array of numbers");
  const std::string_view dict = header_text(bytes);
  const Header header = parse_header(dict);
  const std::string_view data = bytes.substr(dict.data() + dict.size() - bytes.data());
  const auto count = static_cast<std::uint64_t>(header.shape.num_elements());
  // Strings of no length would take memory here, but no room in the file.
  require_intact(count <= data.size() / std::max<std::size_t>(header.format.size, 1),
                 "an array of shape ", header.shape, " does not fit in its ", data.size(),
                 " bytes");
  if (header.format.dtype == DType::kString) return decode_strings(header, data);

  Tensor tensor = tensor_for_bytes(header.format.dtype, header.shape);
  reorder_elements(header, data, static_cast<char*>(tensor.mutable_data()));
  normalize_bools(tensor);
  return tensor;
}

EncodedNpy encode_npy(const Tensor& tensor) {
  require(tensor.has_value(), "the tensor has no value");
  require(is_supported(tensor.dtype()), "a .npy file cannot hold ", tensor.dtype(), " elements");
  if (tensor.dtype() == DType::kString) {
    Tensor rows = padded_strings(tensor);
    return {.header = npy_header(cat("|S", rows.shape()[1]), tensor.shape()), .elements = rows};
  }
  const DType dtype =
      tensor.dtype() == DType::kBFloat16 ? DType::kFloat32 : stored_dtype(tensor.dtype());
  return {.header = npy_header(numpy_descr(dtype), tensor.shape()),
          .elements = tensor.converted(dtype)};
}

}  // namespace kiln::io

namespace kiln {

Tensor read_npy(const std::filesystem::path& file) { return read_npy(file, {}); }

Tensor read_npy(const std::filesystem::path& file, const ReadNpyOptions& options) {
  return io::about_file(file, [&] {
    const Tensor array = io::decode_npy(io::read_file(file));
    return options.keep_dtype ? array : io::widened_array(array);
  });
}

void write_npy(const std::filesystem::path& file, const Tensor& tensor) {
  io::about_file(file, [&] {
    const io::EncodedNpy encoded = io::encode_npy(tensor);
    io::AtomicFile output(file);
    output.out().write(encoded.header);
    output.out().write(io::bytes_of(encoded.elements));
    output.commit();
  });
}

}  // namespace kiln
