/// \file
/// The global step, and learning rates that follow it. A schedule is a scalar tensor: float64 if
/// its rate is a float64 tensor, and otherwise float32.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::train {

/// The int64 scalar that counts training steps: the one in collections::kGlobalStep, or else the
/// variable "global_step", which is made if there is none. Finding it is allowed after finalize().
Variable get_or_create_global_step(const Graph& graph, Location where = Location::here());

/// The options of exponential_decay() and inverse_time_decay().
struct DecayOptions {
  bool staircase = false;  ///< Rounds `global_step / decay_steps` down.
  std::string name{};      ///< The result's name.
};

/// `learning_rate * pow(decay_rate, global_step / decay_steps)`.
Output exponential_decay(const Operand& learning_rate, const Operand& global_step,
                         const Operand& decay_steps, const Operand& decay_rate,
                         const DecayOptions& options = {}, Location where = Location::here());

/// `learning_rate / (1 + decay_rate * global_step / decay_steps)`.
Output inverse_time_decay(const Operand& learning_rate, const Operand& global_step,
                          const Operand& decay_steps, const Operand& decay_rate,
                          const DecayOptions& options = {}, Location where = Location::here());

/// The options of polynomial_decay().
struct PolynomialDecayOptions {
  Operand end_learning_rate = 0.0001;  ///< The rate from `decay_steps` on.
  Operand power = 1;                   ///< 1 is a straight line.
  bool cycle = false;  ///< Uses the first multiple of `decay_steps` that the step has not passed.
  std::string name{};  ///< The result's name.
};

/// `(learning_rate - end) * pow(1 - min(global_step / decay_steps, 1), power) + end`.
Output polynomial_decay(const Operand& learning_rate, const Operand& global_step,
                        const Operand& decay_steps, const PolynomialDecayOptions& options = {},
                        Location where = Location::here());

/// The options of cosine_decay().
struct CosineDecayOptions {
  Operand alpha = 0;   ///< The share of the rate that is left from `decay_steps` on.
  std::string name{};  ///< The result's name.
};

/// Falls from `learning_rate` along half a cosine wave, over `decay_steps`.
Output cosine_decay(const Operand& learning_rate, const Operand& global_step,
                    const Operand& decay_steps, const CosineDecayOptions& options = {},
                    Location where = Location::here());

/// The options of warm_up().
struct WarmUpOptions {
  Operand initial_learning_rate = 0;  ///< The rate at step 0.
  std::string name{};                 ///< The result's name.
};

/// Rises in a straight line to `learning_rate` over `warmup_steps`, which may be 0, and is
/// `learning_rate` from then on. That may be another schedule:
///
///     warm_up(cosine_decay(0.1, step, 1000), step, 100)
Output warm_up(const Operand& learning_rate, const Operand& global_step,
               const Operand& warmup_steps, const WarmUpOptions& options = {},
               Location where = Location::here());

/// `values[i]` for the first `i` with `global_step <= boundaries[i]`, and after those the last
/// value. The boundaries must rise, and there is one more value than boundaries.
Output piecewise_constant(const Operand& global_step, const std::vector<std::int64_t>& boundaries,
                          const std::vector<double>& values, const ops::OpOptions& options = {},
                          Location where = Location::here());

}  // namespace kiln::train

#pragma GCC visibility pop
