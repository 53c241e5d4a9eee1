// An element of any dtype, so that code which prints elements is compiled only once.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>

#include "kiln/dtype.h"

namespace kiln {

// A 16-bit float is a float here, and a quantized number is its integer.
using AnyElement = std::variant<bool, std::int64_t, std::uint64_t, float, double,
                                std::complex<double>, std::string_view>;

AnyElement any_element(DType dtype, const std::byte* elements, std::int64_t index);

}  // namespace kiln
