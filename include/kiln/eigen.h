/// \file
/// Eigen's views of tensors. Only this header needs Eigen 3.4 or later: link `Eigen3::Eigen`.
///
/// A view copies nothing, and is valid for as long as the elements that it was made from.
#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "kiln/custom_op.h"
#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln::eigen {

/// `Plain`, made const if `T` is, over memory that it does not own.
template <class T, class Plain>
using MapOf = Eigen::Map<std::conditional_t<std::is_const_v<T>, const Plain, Plain>>;

/// Elements as one column, for elementwise arithmetic.
template <class T>
using ArrayMap = MapOf<T, Eigen::Array<std::remove_const_t<T>, Eigen::Dynamic, 1>>;

/// Elements as a row-major matrix.
template <class T>
using MatrixMap =
    MapOf<T,
          Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// A tensor's elements, to read. The view is valid until the tensor is changed or destroyed.
template <Element T>
TensorView<const T> view(const Tensor& tensor) {
  return {tensor.values<T>().data(), tensor.shape()};
}

/// Deleted, because the view would outlive the tensor.
template <Element T>
TensorView<const T> view(const Tensor&& tensor) = delete;

/// A tensor's elements, to write, on the terms of Tensor::mutable_values().
template <Element T>
TensorView<T> mutable_view(Tensor& tensor) {
  return {tensor.mutable_values<T>().data(), tensor.shape()};
}

/// All elements, whatever the shape.
template <class T>
ArrayMap<T> array(const TensorView<T>& elements) {
  return ArrayMap<T>(elements.data(), static_cast<Eigen::Index>(elements.size()));
}

/// The last axis as columns, and all others together as rows. A vector or a scalar is one row.
template <class T>
MatrixMap<T> matrix(const TensorView<T>& elements) {
  const Shape& shape = elements.shape();
  Eigen::Index rows = 1;
  for (int axis = 0; axis + 1 < shape.rank(); ++axis) rows *= shape[axis];
  return MatrixMap<T>(elements.data(), rows, shape.rank() == 0 ? 1 : shape[-1]);
}

/// A copy of a matrix, an array or an expression: of rank 1 if its type is a vector, else of
/// rank 2.
template <class Derived>
Tensor to_tensor(const Eigen::DenseBase<Derived>& values) {
  using T = typename Derived::Scalar;
  Tensor tensor(kDTypeOf<T>, Derived::IsVectorAtCompileTime ? Shape{values.size()}
                                                            : Shape{values.rows(), values.cols()});
  MatrixMap<T>(tensor.mutable_values<T>().data(), values.rows(), values.cols()) =
      values.derived().matrix();
  return tensor;
}

}  // namespace kiln::eigen

#pragma GCC visibility pop
