/// \file
/// The first values of variables.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "kiln/graph.h"
#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

/// Adds to the graph a tensor of that shape and dtype. Any lambda of this form will do.
using Initializer = std::function<Output(const Graph& graph, const Shape& shape, DType dtype)>;

namespace initializers {

/// Zeros.
Initializer zeros();
/// Ones.
Initializer ones();
/// `value` in every element.
Initializer constant(double value);
/// These elements, of which there must be one or as many as the variable has.
Initializer constant(const Tensor& value);

/// The options of random_uniform().
struct UniformOptions {
  double minval = 0;                   ///< The lowest value.
  double maxval = 1;                   ///< Above all values.
  std::optional<std::int64_t> seed{};  ///< The op's seed. See kiln/ops/random.h.
};

/// See ops::random_uniform().
Initializer random_uniform(const UniformOptions& options = {});

/// The options of random_normal() and truncated_normal().
struct NormalOptions {
  double mean = 0;                     ///< The mean.
  double stddev = 1;                   ///< The standard deviation, before any truncation.
  std::optional<std::int64_t> seed{};  ///< The op's seed. See kiln/ops/random.h.
};

/// See ops::random_normal().
Initializer random_normal(const NormalOptions& options = {});
/// See ops::truncated_normal().
Initializer truncated_normal(const NormalOptions& options = {});

/// Which connections of a weight variance_scaling() counts. A weight's last two dimensions are its
/// inputs and outputs; any before those are a window, which multiplies both.
enum class Fan : std::uint8_t {
  kIn,       ///< The inputs.
  kOut,      ///< The outputs.
  kAverage,  ///< The mean of both.
};

/// What variance_scaling() draws from.
enum class Distribution : std::uint8_t {
  kTruncatedNormal,  ///< Widened to make up for the truncation.
  kNormal,           ///< Not truncated.
  kUniform,          ///< Over a range around zero.
};

/// The options of variance_scaling().
struct VarianceScalingOptions {
  double scale = 1;                                            ///< Must be positive.
  Fan mode = Fan::kIn;                                         ///< What to divide the scale by.
  Distribution distribution = Distribution::kTruncatedNormal;  ///< What to draw from.
  std::optional<std::int64_t> seed{};                          ///< The op's seed.
};

/// Random numbers around zero, with a variance of `scale` divided by the fan.
Initializer variance_scaling(const VarianceScalingOptions& options = {});

/// The options of the named forms of variance_scaling().
struct SeedOptions {
  std::optional<std::int64_t> seed{};  ///< The op's seed. See kiln/ops/random.h.
};

/// Uniform with a variance of `2 / (fan_in + fan_out)`; also called Xavier's.
Initializer glorot_uniform(const SeedOptions& options = {});
/// Truncated normal with a variance of `2 / (fan_in + fan_out)`.
Initializer glorot_normal(const SeedOptions& options = {});
/// Uniform with a variance of `2 / fan_in`, for layers before a Relu.
Initializer he_uniform(const SeedOptions& options = {});
/// Truncated normal with a variance of `2 / fan_in`, for layers before a Relu.
Initializer he_normal(const SeedOptions& options = {});

/// The options of orthogonal().
struct OrthogonalOptions {
  double gain = 1;                     ///< Multiplies the matrix.
  std::optional<std::int64_t> seed{};  ///< The op's seed. See kiln/ops/random.h.
};

/// A random matrix with orthonormal rows or columns, whichever are fewer. The last dimension counts
/// as the columns, and the others, of which there must be one, as the rows. The distribution is
/// TensorFlow's, but the numbers for a seed are not.
Initializer orthogonal(const OrthogonalOptions& options = {});

}  // namespace initializers
}  // namespace kiln

#pragma GCC visibility pop
