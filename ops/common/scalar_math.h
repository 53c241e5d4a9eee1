// Arithmetic on single elements as TensorFlow does it: integers wrap around, and NaN spreads.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

namespace kiln::scalar {

// The type in which arithmetic on T cannot be undefined.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                             std::type_identity<T>>::type;

template <class T>
T add(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) + static_cast<Wrapping<T>>(y));
}
template <class T>
T subtract(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) - static_cast<Wrapping<T>>(y));
}
template <class T>
T multiply(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) * static_cast<Wrapping<T>>(y));
}
template <class T>
T negate(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
bool is_nan(T x) {
  return x != x;
}
template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}
template <class T>
T maximum(T x, T y) {
  return x < y || is_nan(y) ? y : x;
}
template <class T>
T minimum(T x, T y) {
  return y < x || is_nan(y) ? y : x;
}

// Zero in place of a denormal. While a run flushes denormals, some of the C library's functions
// take one for zero in their arithmetic but not in their tests of bits, and return nonsense.
template <class T>
T flushed(T x) {
  return std::abs(x) < std::numeric_limits<T>::min() ? x * 0 : x;
}

// The ways to reduce. Combining an element with identity() leaves it as it is.

struct Sum {
  template <class T>
  static T identity() {
    return 0;
  }
  template <class T>
  static T combine(T x, T y) {
    return add(x, y);
  }
};

struct Product {
  template <class T>
  static T identity() {
    return 1;
  }
  template <class T>
  static T combine(T x, T y) {
    return multiply(x, y);
  }
};

// For bool, whether any is true.
struct Max {
  template <class T>
  static T identity() {
    if constexpr (std::is_floating_point_v<T>) return -std::numeric_limits<T>::infinity();
    return std::numeric_limits<T>::lowest();
  }
  template <class T>
  static T combine(T x, T y) {
    return maximum(x, y);
  }
};

// For bool, whether all are true.
struct Min {
  template <class T>
  static T identity() {
    if constexpr (std::is_floating_point_v<T>) return std::numeric_limits<T>::infinity();
    return std::numeric_limits<T>::max();
  }
  template <class T>
  static T combine(T x, T y) {
    return minimum(x, y);
  }
};

}  // namespace kiln::scalar
