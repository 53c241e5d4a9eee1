/// \file
/// The element types that C++ lacks: 16-bit floats and quantized integers.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace kiln {

/// An IEEE 754 half-precision number. It only stores: convert it to `float` to compute.
struct Float16 {
  /// Zero, if value-initialized.
  Float16() = default;
  /// The nearest number; infinity past 65,504.
  explicit Float16(float value);
  /// The same number.
  explicit operator float() const;

  std::uint16_t bits;  ///< A sign, five bits of exponent and ten of fraction.
};

/// The upper half of a `float`. It only stores: convert it to `float` to compute.
struct BFloat16 {
  /// Zero, if value-initialized.
  BFloat16() = default;
  /// The nearest number.
  explicit BFloat16(float value);
  /// The same number.
  explicit operator float() const;

  std::uint16_t bits;  ///< A sign, eight bits of exponent and seven of fraction.
};

/// An integer that stands for a real number in some range, which travels in other tensors.
template <class Integer>
struct Quantized {
  Integer value;  ///< The stored integer.

  /// Whether the stored integers are equal.
  bool operator==(const Quantized& other) const = default;
};

using QInt8 = Quantized<std::int8_t>;      ///< TensorFlow's qint8.
using QUInt8 = Quantized<std::uint8_t>;    ///< TensorFlow's quint8.
using QInt16 = Quantized<std::int16_t>;    ///< TensorFlow's qint16.
using QUInt16 = Quantized<std::uint16_t>;  ///< TensorFlow's quint16.
using QInt32 = Quantized<std::int32_t>;    ///< TensorFlow's qint32.

}  // namespace kiln

#pragma GCC visibility pop
