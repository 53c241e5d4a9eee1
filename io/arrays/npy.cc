#include "io/arrays/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "kiln/io/npy.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// Converts one little-endian element of the file.
using Widen = void (*)(const char* from, char* to);

template <class From, class To>
void widen(const char* from, char* to) {
  From narrow;
  std::memcpy(&narrow, from, sizeof(From));
  if constexpr (std::is_same_v<From, std::uint64_t>) {
    require(narrow <= std::numeric_limits<std::int64_t>::max(), "a uint64 value overflows int64");
  }
  const To wide = static_cast<To>(+narrow);
  std::memcpy(to, &wide, sizeof(To));
}

void widen_half(const char* from, char* to) {
  std::uint16_t bits = 0;
  std::memcpy(&bits, from, sizeof(bits));
  const int exponent = (bits >> 10) & 0x1F;
  const auto fraction = static_cast<float>(bits & 0x3FF);
  float value =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1F) value = fraction == 0 ? INFINITY : NAN;
  if (bits >= 0x8000) value = -value;
  std::memcpy(to, &value, sizeof(value));
}

// How the elements of a file become those of a tensor.
struct Format {
  DType stored = DType::kInvalid;
  DType dtype = DType::kInvalid;  // The tensor's.
  Widen widen = nullptr;          // Null if the two are the same.

  std::size_t size() const { return traits_of(stored).size; }
};

// The NumPy dtypes that are read as a wider one.
struct Widening {
  std::string_view code;
  DType dtype;
  Widen widen;
};

constexpr auto kWidenings = std::to_array<Widening>({
    {"f2", DType::kFloat32, widen_half},
    {"i1", DType::kInt32, widen<std::int8_t, std::int32_t>},
    {"i2", DType::kInt32, widen<std::int16_t, std::int32_t>},
    {"u2", DType::kInt32, widen<std::uint16_t, std::int32_t>},
    {"u4", DType::kInt64, widen<std::uint32_t, std::int64_t>},
    {"u8", DType::kInt64, widen<std::uint64_t, std::int64_t>},
});

// Whether a .npy file holds the dtype as a tensor does, as one number for each element.
bool is_read_as_stored(DType dtype) {
  return kNumbersAndBool.contains(dtype) && *traits_of(dtype).numpy_code != '\0';
}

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

// The header's dtype as NumPy spells it, such as "<f4"; or "[" for an array of records.
std::string_view dtype_code(std::string_view dict) {
  const std::string_view descr = skip(value_of(dict, "descr"), "'\"");
  return descr.substr(0, descr.starts_with('[') ? 1 : descr.find_first_of("'\""));
}

// Nothing if a tensor cannot hold such elements.
std::optional<Format> find_format(std::string_view descr) {
  const std::string_view code = skip(descr, "<>|=");
  const DType stored = dtype_from_numpy_code(code);
  const auto* wider = std::ranges::find(kWidenings, code, &Widening::code);
  if (wider != kWidenings.end()) return Format{stored, wider->dtype, wider->widen};
  if (is_read_as_stored(stored)) return Format{stored, stored};
  return std::nullopt;
}

std::string describe_dtype(std::string_view code) {
  if (code == "[") return "records";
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
                                 " is not supported: save an array of real numbers or bools"));
  }
  const std::string_view order = value_of(dict, "fortran_order");
  require_intact(order.starts_with("True") || order.starts_with("False"),
                 "its header has a bad 'fortran_order'");
  return {.format = *format,
          .big_endian = descr.starts_with('>'),
          .fortran_order = order.starts_with("True"),
          .shape = parse_shape(value_of(dict, "shape"))};
}

// Fills `tensor` in row-major order, from elements in any order and format.
void convert_elements(const Header& header, std::string_view data, Tensor& tensor) {
  const Shape& shape = header.shape;
  const std::size_t size = header.format.size();
  std::array<std::int64_t, kMaxRank> strides = {};
  std::int64_t stride = 1;
  for (int i = 0; i < shape.rank(); ++i) {
    const int axis = header.fortran_order ? i : shape.rank() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  std::array<std::int64_t, kMaxRank> position = {};
  std::int64_t source = 0;
  auto* out = static_cast<char*>(tensor.mutable_data());
  for (std::int64_t i = 0; i < tensor.num_elements(); ++i, out += size_of(tensor.dtype())) {
    std::array<char, 8> element = {};
    const std::string_view from = data.substr(source * size, size);
    for (std::size_t b = 0; b < size; ++b) element[b] = from[header.big_endian ? size - 1 - b : b];
    if (header.format.widen != nullptr) {
      header.format.widen(element.data(), out);
    } else {
      std::memcpy(out, element.data(), size);
    }
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      source += strides[axis];
      if (++position[axis] < shape[axis]) break;
      source -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
}

}  // namespace

std::optional<std::string> unsupported_elements(std::string_view bytes) {
  const std::string_view code = dtype_code(header_text(bytes));
  if (find_format(code)) return std::nullopt;
  return describe_dtype(code);
}

Tensor decode_npy(std::string_view bytes) {
  if (kind_of(bytes) == FileKind::kPickledNpy) throw_wrong_kind(bytes, "an array of numbers");
  const std::string_view dict = header_text(bytes);
  const Header header = parse_header(dict);
  const std::string_view data = bytes.substr(dict.data() + dict.size() - bytes.data());
  const auto count = static_cast<std::uint64_t>(header.shape.num_elements());
  require_intact(count <= data.size() / header.format.size(), "an array of shape ", header.shape,
                 " does not fit in its ", data.size(), " bytes");

  Tensor tensor = tensor_for_bytes(header.format.dtype, header.shape);
  if (count == 0) return tensor;
  if (header.format.widen == nullptr && !header.big_endian && !header.fortran_order) {
    std::memcpy(tensor.mutable_data(), data.data(), tensor.byte_size());
  } else {
    convert_elements(header, data, tensor);
  }
  normalize_bools(tensor);
  return tensor;
}

std::string npy_header(const Tensor& tensor) {
  require(tensor.has_value(), "the tensor has no value");
  require(is_read_as_stored(tensor.dtype()), "a .npy file cannot hold ", tensor.dtype(),
          " elements");
  const DTypeTraits& traits = traits_of(tensor.dtype());
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += cat(sizes.empty() ? "" : ", ", size);
  std::string dict = cat("{'descr': '", traits.size == 1 ? "|" : "<", traits.numpy_code,
                         "', 'fortran_order': False, 'shape': (", sizes,
                         tensor.shape().rank() == 1 ? "," : "", "), }");
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kPreamble = 10;
  dict.append(kAlignment - 1 - ((kPreamble + dict.size()) % kAlignment), ' ');
  dict += '\n';
  std::string header(kMagic);
  append_number<std::uint16_t>(header, 1);  // Version 1.0.
  append_number<std::uint16_t>(header, dict.size());
  return header + dict;
}

}  // namespace kiln::io

namespace kiln {

Tensor read_npy(const std::filesystem::path& file) {
  return io::about_file(file, [&] { return io::decode_npy(io::read_file(file)); });
}

void write_npy(const std::filesystem::path& file, const Tensor& tensor) {
  io::about_file(file, [&] {
    const std::string header = io::npy_header(tensor);
    io::AtomicFile output(file);
    output.out().write(header);
    output.out().write(io::bytes_of(tensor));
    output.commit();
  });
}

}  // namespace kiln
