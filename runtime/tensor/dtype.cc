#include "kiln/dtype.h"

#include <array>
#include <ostream>
#include <string_view>

#include "runtime/base/check.h"
#include "runtime/tensor/dispatch.h"

namespace kiln {

std::string to_string(DType dtype) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"invalid",    "float32", "float64",   "int32",   "uint8",   "int16",
       "int8",       "string",  "complex64", "int64",   "bool",    "qint8",
       "quint8",     "qint32",  "bfloat16",  "qint16",  "quint16", "uint16",
       "complex128", "float16", "resource",  "variant", "uint32",  "uint64"});
  const auto number = static_cast<std::size_t>(dtype);
  if (number < kNames.size()) return std::string(kNames[number]);
  return cat("dtype ", static_cast<int>(dtype));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

std::string DTypeSet::to_string() const {
  std::string text;
  std::uint32_t rest = bits;
  for (int number = 0; rest != 0; ++number) {
    if (!contains(static_cast<DType>(number))) continue;
    rest &= rest - 1;
    if (!text.empty()) text += rest == 0 ? " or " : ", ";
    text += kiln::to_string(static_cast<DType>(number));
  }
  return text;
}

void throw_unsupported_dtype(DType dtype, DTypeSet supported) {
  fail("the dtype must be ", supported.to_string(), ", but is ", dtype);
}

}  // namespace kiln
