// Drawing the numbers of a case, and comparing its results.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/check.h"
#include "tests/ops/op_case.h"

namespace kiln::test {

// What a check throws. It is no kiln::Error, so a case that expects one cannot pass by it.
class CheckFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Parts>
void check(bool condition, const Parts&... parts) {
  if (!condition) throw CheckFailure(cat(parts...));
}

// SplitMix64. Unlike the distributions of <random>, it gives the same numbers on every system.
class Random {
 public:
  explicit Random(std::string_view seed);

  // In [0, 1).
  double next();
  std::size_t below(std::size_t count);

 private:
  std::uint64_t state_ = 0;
};

Tensor draw(const Input& input, std::string_view seed);

// A complex number is two doubles, here and in from_doubles().
std::vector<double> to_doubles(const Tensor& tensor);
// Integers are rounded down.
Tensor from_doubles(DType dtype, const Shape& shape, const std::vector<double>& numbers);

// Whether its numbers are rounded: floats and complex numbers.
bool is_inexact(DType dtype);

// The bound of OpCase::tolerance(), which is `requested` unless that is 0. Integers get none.
double bound_for(DType dtype, double requested);

// Checks dtype, shape, and that |actual - expected| <= bound * (floor + |expected|) everywhere.
void check_close(const Tensor& actual, const Tensor& expected, double bound,
                 const std::string& what, double floor = 1);

}  // namespace kiln::test
