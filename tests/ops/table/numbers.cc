#include "tests/ops/table/numbers.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "runtime/tensor/dispatch.h"

namespace kiln::test {

Random::Random(std::string_view seed) {
  for (const char letter : seed) state_ = (state_ * 131) + static_cast<unsigned char>(letter);
}

double Random::next() {
  state_ += 0x9e3779b97f4a7c15;
  std::uint64_t bits = (state_ ^ (state_ >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  // So few bits that scaling them is exact, with a fused multiply-add or without.
  return std::ldexp(static_cast<double>((bits ^ (bits >> 31U)) >> 40U), -24);
}

std::size_t Random::below(std::size_t count) {
  return static_cast<std::size_t>(next() * static_cast<double>(count));
}

Tensor draw(const Input& input, std::string_view seed) {
  if (input.source == Input::Source::kLiteral) return input.literal;
  Random random(seed);
  std::vector<double> numbers(input.shape.num_elements() * (is_complex(input.dtype) ? 2 : 1));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (input.source == Input::Source::kUniform) {
      numbers[i] = random.next();
    } else {
      // Off the middle of each step, so that a symmetric range gives neither 0 nor x beside -x.
      numbers[i] = (static_cast<double>(i) + 0.375) / static_cast<double>(numbers.size());
      std::swap(numbers[i], numbers[random.below(i + 1)]);
    }
  }
  for (double& number : numbers) number = std::fma(number, input.high - input.low, input.low);
  return from_doubles(input.dtype, input.shape, numbers);
}

std::vector<double> to_doubles(const Tensor& tensor) {
  std::vector<double> numbers;
  dispatch<kPlainBytes>(tensor.dtype(), [&]<class T>() {
    for (const T element : tensor.values<T>()) {
      if constexpr (ComplexNumber<T>) {
        numbers.insert(numbers.end(), {element.real(), element.imag()});
      } else {
        numbers.push_back(static_cast<double>(plain_value(element)));
      }
    }
  });
  return numbers;
}

Tensor from_doubles(DType dtype, const Shape& shape, const std::vector<double>& numbers) {
  Tensor tensor(dtype, shape);
  dispatch<kPlainBytes>(dtype, [&]<class T>() {
    auto next = numbers.begin();
    for (T& element : tensor.mutable_values<T>()) {
      const double number = *next++;
      if constexpr (ComplexNumber<T>) {
        element = T(std::complex(number, *next++));
      } else {
        using Plain = decltype(plain_value(element));
        element = T{static_cast<Plain>(is_floating(dtype) ? number : std::floor(number))};
      }
    }
  });
  return tensor;
}

bool is_inexact(DType dtype) { return is_floating(dtype) || is_complex(dtype); }

double bound_for(DType dtype, double requested) {
  if (!is_inexact(dtype)) return 0;
  if (requested > 0) return requested;
  if (dtype == DType::kFloat16) return 2e-3;
  if (dtype == DType::kBFloat16) return 1.6e-2;
  return dtype == DType::kFloat32 || dtype == DType::kComplex64 ? 1e-5 : 1e-11;
}

void check_close(const Tensor& actual, const Tensor& expected, double bound,
                 const std::string& what, double floor) {
  check(actual.dtype() == expected.dtype() && actual.shape() == expected.shape(), what, " is ",
        actual.dtype(), " ", actual.shape(), ", expected ", expected.dtype(), " ",
        expected.shape());
  if (actual == expected) return;
  const bool has_numbers = actual.dtype() != DType::kString;
  const std::vector<double> got = has_numbers ? to_doubles(actual) : std::vector<double>();
  const std::vector<double> want = has_numbers ? to_doubles(expected) : std::vector<double>();
  const auto agree = [&](double a, double b) {
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= bound * (floor + std::abs(b));
  };
  const auto [bad, wanted] = std::ranges::mismatch(got, want, agree);
  if (bad == got.end() && is_inexact(actual.dtype())) return;

  std::ostringstream message;
  message.precision(12);
  message << what << " differs";
  if (bad != got.end()) {
    message << " at element " << bad - got.begin() << ": " << *bad << ", expected " << *wanted;
  }
  message << "\n  actual:   " << actual << "\n  expected: " << expected;
  throw CheckFailure(message.str());
}

}  // namespace kiln::test
