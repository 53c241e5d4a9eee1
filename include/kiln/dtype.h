/// \file
/// Element types.
#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <type_traits>

#include "kiln/elements.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The type of a tensor's elements. The numbers are those of TensorFlow's `DataType`, and a tensor
/// in an imported graph may have one that is not listed here.
enum class DType : std::int32_t {
  kInvalid = 0,      ///< No type, or not known.
  kFloat32 = 1,      ///< `float`
  kFloat64 = 2,      ///< `double`
  kInt32 = 3,        ///< `std::int32_t`
  kUInt8 = 4,        ///< `std::uint8_t`
  kInt16 = 5,        ///< `std::int16_t`
  kInt8 = 6,         ///< `std::int8_t`
  kString = 7,       ///< Any bytes, read as `std::string_view`.
  kComplex64 = 8,    ///< `std::complex<float>`
  kInt64 = 9,        ///< `std::int64_t`
  kBool = 10,        ///< `bool`
  kQInt8 = 11,       ///< QInt8
  kQUInt8 = 12,      ///< QUInt8
  kQInt32 = 13,      ///< QInt32
  kBFloat16 = 14,    ///< BFloat16
  kQInt16 = 15,      ///< QInt16
  kQUInt16 = 16,     ///< QUInt16
  kUInt16 = 17,      ///< `std::uint16_t`
  kComplex128 = 18,  ///< `std::complex<double>`
  kFloat16 = 19,     ///< Float16
  kResource = 20,    ///< A handle in an imported graph.
  kVariant = 21,     ///< A container in an imported graph.
  kUInt32 = 22,      ///< `std::uint32_t`
  kUInt64 = 23,      ///< `std::uint64_t`
};

/// \cond
// The one table of dtype traits. It is not part of the API, and is in this header only because the
// functions below are constexpr. The library reads it through runtime/tensor/dtype_traits.h.
namespace detail::dtypes {

enum Category : std::uint8_t {
  kNone,
  kBool,
  kUnsigned,
  kSigned,
  kFloat,
  kComplex,
  kQuantized,
  kString,
  kHandle,
};

// How much Kiln can do with a dtype. Each level includes the one before.
enum Support : std::uint8_t {
  kNamed,     // It may appear in an imported graph, but no Tensor has it.
  kStored,    // A Tensor can hold it.
  kComputed,  // The kernels that compute are compiled for its C++ type.
};

struct Traits {
  std::int32_t number;  // The value of the DType, and the row's index.
  const char* name;
  Category category;
  std::uint8_t size;  // The bytes of one element; 0 if that is not fixed.
  Support support;
  std::int32_t widened;    // The dtype in whose kernels it is computed, if not in its own; else 0.
  const char* numpy_code;  // Without the byte order; empty if NumPy has no fixed code.
  std::uint8_t promotion_rank;  // Of two dtypes the higher wins; 0 takes no part.
};

// `T` is the C++ type of an element, or void if there is none.
template <class T>
struct Row {
  Traits traits;
};

// Keeps the rows' values in an array, and their C++ types in its template arguments.
template <class... Types>
struct Table {
  constexpr explicit Table(Row<Types>... typed) : rows{typed.traits...} {}

  // The dtype whose C++ type is `T`; kInvalid if there is none.
  template <class T>
  static constexpr DType find() {
    int number = 0;
    const bool found = ((++number, std::is_same_v<T, Types>) || ...);
    return static_cast<DType>(found ? number - 1 : 0);
  }

  Traits rows[sizeof...(Types)];
};

// clang-format off
inline constexpr Table kTable{
    //  C++ type                number, name      category  size  support widened NumPy  rank
    Row<void>                 {{ 0, "invalid",    kNone,       0, kNamed,    0,   "",     0}},
    Row<float>                {{ 1, "float32",    kFloat,      4, kComputed, 0,   "f4",  12}},
    Row<double>               {{ 2, "float64",    kFloat,      8, kComputed, 0,   "f8",  13}},
    Row<std::int32_t>         {{ 3, "int32",      kSigned,     4, kComputed, 0,   "i4",   6}},
    Row<std::uint8_t>         {{ 4, "uint8",      kUnsigned,   1, kComputed, 0,   "u1",   3}},
    Row<std::int16_t>         {{ 5, "int16",      kSigned,     2, kStored,   3,   "i2",   4}},
    Row<std::int8_t>          {{ 6, "int8",       kSigned,     1, kStored,   3,   "i1",   2}},
    Row<std::string_view>     {{ 7, "string",     kString,    16, kStored,   0,   "",     0}},
    Row<std::complex<float>>  {{ 8, "complex64",  kComplex,    8, kStored,   0,   "c8",  14}},
    Row<std::int64_t>         {{ 9, "int64",      kSigned,     8, kComputed, 0,   "i8",   9}},
    Row<bool>                 {{10, "bool",       kBool,       1, kComputed, 0,   "b1",   1}},
    Row<QInt8>                {{11, "qint8",      kQuantized,  1, kStored,   0,   "",     0}},
    Row<QUInt8>               {{12, "quint8",     kQuantized,  1, kStored,   0,   "",     0}},
    Row<QInt32>               {{13, "qint32",     kQuantized,  4, kStored,   0,   "",     0}},
    Row<BFloat16>             {{14, "bfloat16",   kFloat,      2, kStored,   1,   "",    11}},
    Row<QInt16>               {{15, "qint16",     kQuantized,  2, kStored,   0,   "",     0}},
    Row<QUInt16>              {{16, "quint16",    kQuantized,  2, kStored,   0,   "",     0}},
    Row<std::uint16_t>        {{17, "uint16",     kUnsigned,   2, kStored,   3,   "u2",   5}},
    Row<std::complex<double>> {{18, "complex128", kComplex,   16, kStored,   0,   "c16", 15}},
    Row<Float16>              {{19, "float16",    kFloat,      2, kStored,   1,   "f2",  10}},
    Row<void>                 {{20, "resource",   kHandle,     0, kNamed,    0,   "",     0}},
    Row<void>                 {{21, "variant",    kHandle,     0, kNamed,    0,   "",     0}},
    Row<std::uint32_t>        {{22, "uint32",     kUnsigned,   4, kStored,   9,   "u4",   7}},
    Row<std::uint64_t>        {{23, "uint64",     kUnsigned,   8, kComputed, 0,   "u8",   8}},
};
// clang-format on

// A number that has no row gets that of kInvalid.
constexpr const Traits& traits_of(DType dtype) {
  const auto number = static_cast<std::size_t>(dtype);
  return kTable.rows[number < std::size(kTable.rows) ? number : 0];
}

}  // namespace detail::dtypes
/// \endcond

/// Whether a Tensor can hold this dtype.
constexpr bool is_supported(DType dtype) {
  return detail::dtypes::traits_of(dtype).support >= detail::dtypes::kStored;
}

/// The C++ types that a tensor can hold.
template <class T>
concept Element = is_supported(detail::dtypes::kTable.find<T>());

/// The dtype of the C++ type `T`.
template <Element T>
inline constexpr DType kDTypeOf = detail::dtypes::kTable.find<T>();

/// The bytes of one element, without a string's characters; 0 for a dtype that tensors cannot hold.
constexpr std::size_t size_of(DType dtype) {
  return is_supported(dtype) ? detail::dtypes::traits_of(dtype).size : 0;
}

/// Whether this is float16, bfloat16, float32 or float64.
constexpr bool is_floating(DType dtype) {
  return is_supported(dtype) && detail::dtypes::traits_of(dtype).category == detail::dtypes::kFloat;
}

/// Whether this is complex64 or complex128.
constexpr bool is_complex(DType dtype) {
  return detail::dtypes::traits_of(dtype).category == detail::dtypes::kComplex;
}

/// TensorFlow's Python name for the dtype, such as "float32".
std::string to_string(DType dtype);

/// Prints `to_string(dtype)`.
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kiln

#pragma GCC visibility pop
