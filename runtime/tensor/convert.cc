// Tensor::converted(): a change of dtype that refuses to change a number.
#include <cmath>
#include <limits>
#include <type_traits>

#include "kiln/tensor.h"
#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

template <class To, class From>
bool fits(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return std::isfinite(static_cast<To>(value)) || !std::isfinite(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From>) {
    // The largest integer may round up as a float, but the power of two after it is exact.
    return value == std::trunc(value) && value >= static_cast<From>(Limits::min()) &&
           value < std::ldexp(From{1}, Limits::digits);
  } else {
    const auto wide = static_cast<std::int64_t>(value);
    return wide >= static_cast<std::int64_t>(Limits::min()) &&
           wide <= static_cast<std::int64_t>(Limits::max());
  }
}

template <class To, class From>
void convert(const From* from, To* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    if (!fits<To>(from[i])) fail("the value ", from[i], " does not fit ", kDTypeOf<To>);
    to[i] = static_cast<To>(from[i]);
  }
}

}  // namespace

Tensor Tensor::converted(DType dtype) const {
  require(has_value(), "the tensor has no value");
  if (dtype == dtype_) return *this;
  const FloatMode mode;
  Tensor result = TensorAccess::uninitialized(dtype, shape_);
  dispatch<kNumbersAndBool>(dtype_, [&]<class From>() {
    dispatch<kNumbersAndBool>(dtype, [&]<class To>() {
      convert(static_cast<const From*>(data()), static_cast<To*>(result.mutable_data()), elements_);
    });
  });
  return result;
}

}  // namespace kiln
