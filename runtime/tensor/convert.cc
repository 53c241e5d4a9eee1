// Tensor::converted(): a change of dtype that refuses to change a number. Elements pass through
// one wide type, a block at a time, so that there is a loop for each dtype and not for each pair.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kiln/tensor.h"
#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

// Holds an element of any dtype of numbers exactly.
struct WideNumber {
  double real = 0;
  double imaginary = 0;
  bool is_integer = false;  // If so, `real` is rounded, and `bits` are exact.
  std::uint64_t bits = 0;   // In two's complement, if `real` is negative.
};

template <class T>
WideNumber to_wide(T element) {
  if constexpr (ComplexNumber<T>) {
    return {.real = element.real(), .imaginary = element.imag()};
  } else if constexpr (const auto value = plain_value(element);
                       std::is_integral_v<decltype(value)>) {
    return {.real = static_cast<double>(value),
            .is_integer = true,
            .bits = static_cast<std::uint64_t>(+value)};
  } else {
    return {.real = value};
  }
}

// Each of these returns whether the number fits.
template <class T>
bool round_to_float(double number, T& result) {
  result = T(static_cast<decltype(plain_value(result))>(number));
  return std::isfinite(plain_value(result)) || !std::isfinite(number);
}

template <class T>
bool to_integer(const WideNumber& number, T& result) {
  using Limits = std::numeric_limits<T>;
  if (number.is_integer) {
    result = static_cast<T>(number.bits);
    return static_cast<std::uint64_t>(+result) == number.bits &&
           (static_cast<double>(result) < 0) == (number.real < 0);
  }
  // The largest integer may round up as a float, but the power of two after it is exact.
  const bool fits = number.real == std::trunc(number.real) &&
                    number.real >= static_cast<double>(Limits::min()) &&
                    number.real < std::ldexp(1.0, Limits::digits);
  if (fits) result = static_cast<T>(number.real);
  return fits;
}

template <class T>
bool from_wide(const WideNumber& number, T& result) {
  if constexpr (ComplexNumber<T>) {
    auto* parts = reinterpret_cast<typename T::value_type*>(&result);
    return round_to_float(number.real, parts[0]) && round_to_float(number.imaginary, parts[1]);
  } else if constexpr (QuantizedInteger<T>) {
    return number.imaginary == 0 && to_integer(number, result.value);
  } else if constexpr (std::is_integral_v<T>) {
    return number.imaginary == 0 && to_integer(number, result);
  } else {
    return number.imaginary == 0 && round_to_float(number.real, result);
  }
}

[[noreturn]] void throw_misfit(const WideNumber& number, DType dtype) {
  std::string text = cat(number.real);
  if (number.is_integer) {
    text = number.real < 0 ? cat(static_cast<std::int64_t>(number.bits)) : cat(number.bits);
  }
  if (number.imaginary != 0) text += cat(number.imaginary > 0 ? "+" : "", number.imaginary, "j");
  fail("the value ", text, " does not fit ", dtype);
}

template <class T>
void read_block(const void* elements, std::int64_t first, std::span<WideNumber> block) {
  const T* from = static_cast<const T*>(elements) + first;
  for (WideNumber& number : block) number = to_wide(*from++);
}

template <class T>
void write_block(std::span<const WideNumber> block, void* elements, std::int64_t first) {
  T* to = static_cast<T*>(elements) + first;
  for (const WideNumber& number : block) {
    if (!from_wide(number, *to++)) throw_misfit(number, kDTypeOf<T>);
  }
}

}  // namespace

Tensor Tensor::converted(DType dtype) const {
  require(has_value(), "the tensor has no value");
  if (!is_readable(*this)) return readable(*this).converted(dtype);
  if (dtype == dtype_) return *this;
  require(dtype != DType::kString && dtype_ != DType::kString, "cannot convert ", dtype_, " to ",
          dtype);
  const FloatMode mode;
  const auto read = dispatch<kPlainBytes>(dtype_, []<class T>() { return read_block<T>; });
  const auto write = dispatch<kPlainBytes>(dtype, []<class T>() { return write_block<T>; });
  Tensor result = TensorAccess::uninitialized(dtype, shape_);
  void* target = result.mutable_data();
  std::array<WideNumber, 32> numbers;
  for (std::int64_t first = 0; first < elements_; first += std::ssize(numbers)) {
    const std::span block(numbers.data(), std::min(std::ssize(numbers), elements_ - first));
    read(data(), first, block);
    write(block, target, first);
  }
  return result;
}

}  // namespace kiln
