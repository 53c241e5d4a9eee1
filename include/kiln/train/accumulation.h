/// \file
/// Gradient accumulation: one update from several micro-batches, for a batch that is too large to
/// run at once.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kiln/train/optimizer.h"

#pragma GCC visibility push(default)

namespace kiln::train {

/// Builds an update from the mean gradients, and returns the node that runs all of it. `weight` is
/// the sum of the micro-batches' weights, a float64 scalar, by which this mean counts among others.
using UpdateFunction =
    std::function<Operation(const std::vector<VariableGradient>& mean, const Output& weight)>;

/// The options of accumulate_gradients().
struct AccumulateOptions {
  /// A scalar: the micro-batch's weight in the mean. If micro-batches differ in size, give the
  /// number of examples or tokens that the loss is the mean of. A run refuses one that is negative
  /// or not finite, and adds nothing.
  Operand weight = 1;
  std::string name{};  ///< For its nodes and variables. By default, "Accumulator".
};

/// What accumulate_gradients() gives. Run `add` and `update` in separate runs.
struct Accumulation {
  /// Fetch it once for each micro-batch. It adds the gradients to the sums, and gives the number of
  /// micro-batches that those then hold, as an int64 scalar.
  Output add;
  /// Makes the update from the mean, and clears the sums. A run refuses it if they are empty.
  Operation update;
  std::vector<Variable> variables;  ///< The sums and counts, for Session::initialize_only().
};

/// Sums `gradients` over micro-batches in variables ("w/Accumulator"), which checkpoints keep. For
/// a loss that is a mean over examples, the update is that of the joined batch. A sparse gradient
/// stays sparse, and names the rows that any of the micro-batches named. The sums of 16-bit floats
/// are float32.
///
/// `build_update` is called once, immediately. Put in it all that belongs to a real update:
/// clipping, the optimizer with its global step, and moving averages.
///
///     accumulate_gradients(adam.compute_gradients(loss), [&](const auto& mean, const Output&) {
///       return adam.apply_gradients(mean, {.global_step = step});
///     })
Accumulation accumulate_gradients(const std::vector<VariableGradient>& gradients,
                                  const UpdateFunction& build_update,
                                  const AccumulateOptions& options = {},
                                  Location where = Location::here());

}  // namespace kiln::train

#pragma GCC visibility pop
