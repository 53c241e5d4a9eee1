// The orthogonal initializer.
//
// TensorFlow takes the Q of a Gaussian matrix's QR decomposition, but Qr is in kiln::extended. The
// orthogonal factor of the polar decomposition has the same distribution, uniform over orthogonal
// matrices, and Newton-Schulz iteration finds it with products alone.
#include <algorithm>
#include <cmath>

#include "kiln/initializers.h"
#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/control.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/random.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "runtime/tensor/dtype_traits.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::initializers {
namespace {

// An iteration multiplies a small singular value by 1.5, so these lift even one of 1e-15 to 1.
constexpr std::int64_t kMaxPolarIterations = 100;

// The polar factor of a matrix with no more rows than columns, and singular values below sqrt(3).
Output polar_factor(const Output& matrix) {
  const Graph graph = matrix.graph();
  const Output identity = ops::eye(graph, matrix.shape()[0], {.dtype = matrix.dtype()});
  // The loop's values are the matrix, and its squared distance from orthogonal an iteration ago.
  const auto improve = [&](const ops::LoopValues& values) -> ops::LoopValues {
    const Output& x = values[0];
    const Output error = identity - ops::matmul(x, x, {.transpose_b = true});
    const Output next = x + (ops::matmul(error, x) * 0.5);
    return {next, ops::reduce_sum(ops::square(error))};
  };
  const ops::LoopValues close =
      ops::while_loop([](const ops::LoopValues& values) { return values[1] > 1e-4; }, improve,
                      {matrix, ops::constant(graph, 1, {.dtype = matrix.dtype()})},
                      {.maximum_iterations = kMaxPolarIterations});
  // From here each iteration squares the error, so two more leave only rounding.
  return improve(improve(close))[0];
}

}  // namespace

Initializer orthogonal(const OrthogonalOptions& options) {
  return [options](const Graph& graph, const Shape& shape, DType dtype) {
    const Composite composite(graph, "orthogonal", {}, "", Location::here());
    require(shape.is_fully_defined() && shape.rank() >= 2 && is_floating(dtype),
            "the orthogonal initializer needs floats of a known shape with at least two axes, not ",
            dtype, " ", shape);
    const std::int64_t rows = product_of_dims(shape, 0, shape.rank() - 1);
    const std::int64_t columns = shape[-1];
    // The largest singular value of a matrix of unit Gaussians is close to the sum of these roots.
    const double bound =
        std::sqrt(static_cast<double>(rows)) + std::sqrt(static_cast<double>(columns)) + 4;
    const Output wide = polar_factor(ops::random_normal(
        graph, {std::min(rows, columns), std::max(rows, columns)},
        {.stddev = 1 / bound, .dtype = promote(DType::kFloat32, dtype), .seed = options.seed}));
    const Output matrix = rows > columns ? ops::transpose(wide) : wide;
    return ops::cast(ops::reshape(matrix * options.gain, shape), dtype);
  };
}

}  // namespace kiln::initializers
