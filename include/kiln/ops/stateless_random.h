/// \file
/// Random tensors that are a function of a `seed`: two integers, int32 or int64. The same seed
/// gives the same numbers in every run, which are TensorFlow's on a CPU.
#pragma once

#include <string>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of stateless_random_uniform().
struct StatelessUniformOptions {
  Operand minval = 0;             ///< The lowest value. A scalar for integers.
  Operand maxval = std::nullopt;  ///< Above all values. 1 for floats; integers need a scalar.
  DType dtype = DType::kFloat32;  ///< A float type, int32 or int64.
  std::string name{};             ///< The result's name.
};

/// A tensor of `shape` with values spread evenly over [minval, maxval).
Output stateless_random_uniform(const Graph& graph, const Operand& shape, const Operand& seed,
                                const StatelessUniformOptions& options = {},
                                Location where = Location::here());

/// The options of stateless_random_normal() and stateless_truncated_normal().
struct StatelessNormalOptions {
  Operand mean = 0;               ///< The mean.
  Operand stddev = 1;             ///< The standard deviation, before any truncation.
  DType dtype = DType::kFloat32;  ///< A float type.
  std::string name{};             ///< The result's name.
};

/// A tensor of `shape` with normally distributed values.
Output stateless_random_normal(const Graph& graph, const Operand& shape, const Operand& seed,
                               const StatelessNormalOptions& options = {},
                               Location where = Location::here());

/// Like stateless_random_normal(), but values two standard deviations or more from the mean are
/// drawn again.
Output stateless_truncated_normal(const Graph& graph, const Operand& shape, const Operand& seed,
                                  const StatelessNormalOptions& options = {},
                                  Location where = Location::here());

/// The options of the stateless ops that draw classes or counts.
struct StatelessCountOptions {
  DType dtype = DType::kInt64;  ///< int32 or int64; for counts, a float type too.
  std::string name{};           ///< The node's name.
};

/// For each row of the matrix `logits`, `num_samples` classes drawn with the probabilities
/// `softmax(logits)`.
Output stateless_multinomial(const Operand& logits, const Operand& num_samples, const Operand& seed,
                             const StatelessCountOptions& options = {},
                             Location where = Location::here());

/// `value` in a random order along its first axis.
Output stateless_shuffle(const Operand& value, const Operand& seed, const OpOptions& options = {},
                         Location where = Location::here());

/// Gamma-distributed values with a scale of 1. `shape` ends with the shape of `alpha`. The result
/// has a gradient with respect to `alpha`.
Output stateless_random_gamma(const Operand& shape, const Operand& seed, const Operand& alpha,
                              const OpOptions& options = {}, Location where = Location::here());

/// Poisson-distributed counts. `shape` ends with the shape of `rate`.
Output stateless_random_poisson(const Operand& shape, const Operand& seed, const Operand& rate,
                                const StatelessCountOptions& options = {},
                                Location where = Location::here());

/// The successes in `counts` trials of probability `probs`. Both are floats, and broadcast to the
/// end of `shape`.
Output stateless_random_binomial(const Operand& shape, const Operand& seed, const Operand& counts,
                                 const Operand& probs, const StatelessCountOptions& options = {},
                                 Location where = Location::here());

/// Normally distributed values between `minvals` and `maxvals`, of which one may be infinite. The
/// four parameters broadcast to the end of `shape`, and the result has gradients for them.
Output stateless_parameterized_truncated_normal(const Operand& shape, const Operand& seed,
                                                const Operand& means, const Operand& stddevs,
                                                const Operand& minvals, const Operand& maxvals,
                                                const OpOptions& options = {},
                                                Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
