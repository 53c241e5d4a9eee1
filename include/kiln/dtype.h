/// \file
/// Element types.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>

namespace kiln {

/// The type of a tensor's elements. The numbers are those of TensorFlow's `DataType`, and a tensor
/// in an imported graph may have one that is not listed here.
enum class DType : std::int32_t {
  kInvalid = 0,    ///< No type, or not known.
  kFloat32 = 1,    ///< `float`
  kFloat64 = 2,    ///< `double`
  kInt32 = 3,      ///< `std::int32_t`
  kUInt8 = 4,      ///< `std::uint8_t`
  kString = 7,     ///< Loads and exports again, but cannot be computed with.
  kInt64 = 9,      ///< `std::int64_t`
  kBool = 10,      ///< `bool`
  kResource = 20,  ///< A handle in an imported graph.
  kVariant = 21,   ///< A container in an imported graph.
};

/// The C++ types that a tensor can hold.
template <class T>
concept Element =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, std::uint8_t> || std::same_as<T, bool>;

/// The dtype of the C++ type `T`.
template <Element T>
inline constexpr DType kDTypeOf = std::same_as<T, float>          ? DType::kFloat32
                                  : std::same_as<T, double>       ? DType::kFloat64
                                  : std::same_as<T, std::int32_t> ? DType::kInt32
                                  : std::same_as<T, std::int64_t> ? DType::kInt64
                                  : std::same_as<T, std::uint8_t> ? DType::kUInt8
                                                                  : DType::kBool;

/// The bytes of one element; 0 for a dtype that tensors cannot hold.
constexpr std::size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
    case DType::kInt64:
      return 8;
    case DType::kFloat32:
    case DType::kInt32:
      return 4;
    case DType::kUInt8:
    case DType::kBool:
      return 1;
    default:
      return 0;
  }
}

/// Whether a Tensor can hold this dtype.
constexpr bool is_supported(DType dtype) { return size_of(dtype) != 0; }

/// Whether this is float32 or float64.
constexpr bool is_floating(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

/// TensorFlow's Python name for the dtype, such as "float32".
std::string to_string(DType dtype);

/// Prints `to_string(dtype)`.
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kiln
