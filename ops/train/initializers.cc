// The functions that build the initial values of variables.
#include "kiln/initializers.h"

#include <algorithm>
#include <cmath>

#include "kiln/ops/array.h"
#include "kiln/ops/random.h"
#include "kiln/ops/state.h"
#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/user_memory.h"

namespace kiln::initializers {
namespace {

// The standard deviation of a unit normal distribution that is cut off at -2 and 2.
constexpr double kTruncatedDeviation = 0.8796256610342398;

ops::RandomNormalOptions normal_options(const NormalOptions& options, DType dtype) {
  return {.mean = options.mean, .stddev = options.stddev, .dtype = dtype, .seed = options.seed};
}

double fan_of(const Shape& shape, Fan mode) {
  const int rank = shape.rank();
  if (rank < 2) return static_cast<double>(shape.num_elements());
  const auto in = static_cast<double>(product_of_dims(shape, 0, rank - 1));
  const auto out = static_cast<double>(product_of_dims(shape, 0, rank - 2) * shape[-1]);
  if (mode == Fan::kAverage) return (in + out) / 2;
  return mode == Fan::kIn ? in : out;
}

Initializer with_variance(double variance, const VarianceScalingOptions& options) {
  if (options.distribution == Distribution::kUniform) {
    const double limit = std::sqrt(3 * variance);
    return random_uniform({.minval = -limit, .maxval = limit, .seed = options.seed});
  }
  if (options.distribution == Distribution::kNormal) {
    return random_normal({.stddev = std::sqrt(variance), .seed = options.seed});
  }
  return truncated_normal(
      {.stddev = std::sqrt(variance) / kTruncatedDeviation, .seed = options.seed});
}

}  // namespace

Initializer zeros() { return constant(0.0); }

Initializer ones() { return constant(1.0); }

Initializer constant(double value) { return constant(Tensor::scalar(value)); }

Initializer constant(const Tensor& value) {
  return [value = without_borrowing(value)](const Graph& graph, const Shape& shape, DType dtype) {
    const Tensor elements = value.converted(dtype);
    if (value.num_elements() == shape.num_elements()) {
      return ops::constant(graph, elements.reshaped(shape));
    }
    require(value.num_elements() == 1, "an initial value of shape ", value.shape(),
            " does not fit a variable of shape ", shape);
    return ops::fill(graph, shape, elements.reshaped({}));
  };
}

Initializer random_uniform(const UniformOptions& options) {
  return [options](const Graph& graph, const Shape& shape, DType dtype) {
    return ops::random_uniform(
        graph, shape,
        {.minval = options.minval, .maxval = options.maxval, .dtype = dtype, .seed = options.seed});
  };
}

Initializer random_normal(const NormalOptions& options) {
  return [options](const Graph& graph, const Shape& shape, DType dtype) {
    return ops::random_normal(graph, shape, normal_options(options, dtype));
  };
}

Initializer truncated_normal(const NormalOptions& options) {
  return [options](const Graph& graph, const Shape& shape, DType dtype) {
    return ops::truncated_normal(graph, shape, normal_options(options, dtype));
  };
}

Initializer variance_scaling(const VarianceScalingOptions& options) {
  const FloatMode mode;
  require(options.scale > 0, "the scale of variance_scaling must be positive, not ", options.scale);
  return [options](const Graph& graph, const Shape& shape, DType dtype) {
    const FloatMode mode;
    const double variance = options.scale / std::max(1.0, fan_of(shape, options.mode));
    return with_variance(variance, options)(graph, shape, dtype);
  };
}

Initializer glorot_uniform(const SeedOptions& options) {
  return variance_scaling(
      {.mode = Fan::kAverage, .distribution = Distribution::kUniform, .seed = options.seed});
}

Initializer glorot_normal(const SeedOptions& options) {
  return variance_scaling({.mode = Fan::kAverage, .seed = options.seed});
}

Initializer he_uniform(const SeedOptions& options) {
  return variance_scaling(
      {.scale = 2, .distribution = Distribution::kUniform, .seed = options.seed});
}

Initializer he_normal(const SeedOptions& options) {
  return variance_scaling({.scale = 2, .seed = options.seed});
}

}  // namespace kiln::initializers
