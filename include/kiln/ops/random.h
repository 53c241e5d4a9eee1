/// \file
/// Random tensors. The generator is Philox 4x32-10, and the same seeds give TensorFlow's numbers,
/// whatever the number of threads.
///
/// Each op has one stream in each session, which goes on from run to run. Two seeds start it, as in
/// TensorFlow 1: that of Graph::set_random_seed() and the op's own.
///
/// | graph seed | op seed | numbers |
/// | --- | --- | --- |
/// | no | no | differ in each session |
/// | yes | no | repeat in each session; they depend on how many nodes the graph had before the op |
/// | either | yes | repeat in each session, wherever the op is in the graph |
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of random_uniform().
struct RandomUniformOptions {
  Operand minval = 0;                  ///< The lowest value. A scalar for integers.
  Operand maxval = std::nullopt;       ///< Above all values. 1 for floats; integers need a scalar.
  DType dtype = DType::kFloat32;       ///< A float type, int32 or int64.
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The result's name.
};

/// A tensor of `shape` with values spread evenly over [minval, maxval).
Output random_uniform(const Graph& graph, const Operand& shape,
                      const RandomUniformOptions& options = {}, Location where = Location::here());

/// The options of random_normal() and truncated_normal().
struct RandomNormalOptions {
  Operand mean = 0;                    ///< The mean.
  Operand stddev = 1;                  ///< The standard deviation, before any truncation.
  DType dtype = DType::kFloat32;       ///< A float type.
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The result's name.
};

/// A tensor of `shape` with normally distributed values.
Output random_normal(const Graph& graph, const Operand& shape,
                     const RandomNormalOptions& options = {}, Location where = Location::here());

/// Like random_normal(), but values two standard deviations or more from the mean are drawn again.
Output truncated_normal(const Graph& graph, const Operand& shape,
                        const RandomNormalOptions& options = {}, Location where = Location::here());

/// The options of multinomial().
struct MultinomialOptions {
  DType output_dtype = DType::kInt64;  ///< int32 or int64.
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The node's name.
};

/// For each row of the matrix `logits`, `num_samples` classes drawn with the probabilities
/// `softmax(logits)`. A class whose logit is not finite is never drawn; a row without a finite one
/// gives the number of classes.
Output multinomial(const Operand& logits, const Operand& num_samples,
                   const MultinomialOptions& options = {}, Location where = Location::here());

/// The options of random_shuffle().
struct RandomShuffleOptions {
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The node's name.
};

/// `value` in a random order along its first axis.
Output random_shuffle(const Operand& value, const RandomShuffleOptions& options = {},
                      Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
