// Inputs for the cases of linear algebra.
#pragma once

#include <cmath>
#include <complex>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {

struct NamedDType {
  DType dtype;
  std::string suffix;
};

inline std::vector<NamedDType> matrix_dtypes() {
  return {{DType::kFloat32, "_f32"},
          {DType::kFloat64, "_f64"},
          {DType::kComplex64, "_c64"},
          {DType::kComplex128, "_c128"}};
}

// Scattered numbers in [-1, 1], and `diagonal` added to each matrix's own, which is real. A large
// one makes a matrix well conditioned, and its lower triangle positive definite.
inline Input matrices(DType dtype, const Shape& shape, double diagonal = 0) {
  std::vector<std::complex<double>> numbers;
  std::vector<double> reals;
  for (std::int64_t i = 0; i < shape.num_elements(); ++i) {
    const auto angle = static_cast<double>(((i + shape[-1]) * (i + 7) * 37) % 1009);
    const bool is_diagonal = i % shape[-1] == i / shape[-1] % shape[-2];
    reals.push_back(std::sin(angle) + (is_diagonal ? diagonal : 0));
    numbers.emplace_back(reals.back(), is_diagonal ? 0 : std::cos(3 * angle));
  }
  if (dtype == DType::kComplex64 || dtype == DType::kComplex128) {
    return Tensor::of<std::complex<double>>(shape, numbers).converted(dtype);
  }
  return Input(Tensor::of<double>(shape, reals).converted(dtype)).differentiated();
}

inline Tensor matrix2(float a, float b, float c, float d) {
  return Tensor::of<float>({2, 2}, {a, b, c, d});
}

// A case for the op's name of TensorFlow 0.10, which later versions no longer load.
inline OpCase& add_batch_alias(Cases& cases, const std::string& op,
                               std::initializer_list<Input> inputs, const Attrs& attrs,
                               Location where = Location::here()) {
  const auto build = [=](const std::string& type) -> Builder {
    return [=](In x) { return add_op(type, x.all(), attrs, {}, where); };
  };
  return cases.add("Batch" + op, inputs, build("Batch" + op), where).same_as(build(op)).allocates();
}

}  // namespace kiln::test
