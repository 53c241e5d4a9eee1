// Eigen as this folder compiles it, and the conversions to and from its one matrix type.
#pragma once

#include <algorithm>
#include <string_view>

#include "kiln/error.h"
#include "ops/extended/decompositions/matrix.h"

namespace kiln::inline linalg {

[[noreturn]] void throw_eigen_failure();

}  // namespace kiln::inline linalg

// A namespace of its own, so that the linker cannot swap these functions for copies that were
// compiled with other settings, such as a larger limit on the stack.
#define Eigen kiln_eigen_decompositions  // NOLINT(readability-identifier-naming)
// Eigen 3.4.0's divide-and-conquer SVD indexes out of bounds once it has produced a NaN. So the
// checks in operator() stay on in every build, and throw. The others would slow the compiler.
// NOLINTNEXTLINE(readability-identifier-naming)
#define eigen_assert(condition)                                 \
  do {                                                          \
    if constexpr (std::string_view(__func__) == "operator()") { \
      if (!(condition)) ::kiln::throw_eigen_failure();          \
    }                                                           \
  } while (false)
#include <Eigen/Core>

namespace kiln::inline linalg {

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using Column = Eigen::Matrix<T, Eigen::Dynamic, 1>;

// These copy with plain loops, which compile much sooner than Eigen's assignments.
template <class Target, class T>
Target copied_as(const Matrix<T>& matrix) {
  Target result;
  result.resize(matrix.rows, matrix.cols);
  std::copy(matrix.elements.begin(), matrix.elements.end(), result.data());
  return result;
}

template <class T>
Dense<T> to_eigen(const Matrix<T>& matrix) {
  return copied_as<Dense<T>>(matrix);
}

template <class T, class Source>
Matrix<T> from_eigen(const Source& matrix) {
  Matrix<T> result(matrix.rows(), matrix.cols());
  std::copy_n(matrix.data(), matrix.size(), result.elements.begin());
  return result;
}

}  // namespace kiln::inline linalg
