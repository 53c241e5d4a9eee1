// Converts the 16-bit floats, as Eigen and so TensorFlow do.
#include "kiln/elements.h"

#include <Eigen/Core>

namespace kiln {

using Eigen::numext::bit_cast;

Float16::Float16(float value) : bits(bit_cast<std::uint16_t>(Eigen::half(value))) {}
Float16::operator float() const { return static_cast<float>(bit_cast<Eigen::half>(bits)); }

BFloat16::BFloat16(float value) : bits(bit_cast<std::uint16_t>(Eigen::bfloat16(value))) {}
BFloat16::operator float() const { return static_cast<float>(bit_cast<Eigen::bfloat16>(bits)); }

}  // namespace kiln
