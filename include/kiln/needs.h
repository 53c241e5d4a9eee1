/// \file
/// What a run would need, found from the graph alone: with no session, values or shapes.
///
///     const kiln::StepSpec run = {.feeds = {images}, .fetches = {logits}};
///     for (const kiln::MissingOp& missing : kiln::missing_ops(kiln::needed_operations(run))) ...
#pragma once

#include <string>
#include <vector>

#include "kiln/session.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The nodes that the fetches and targets need, up to the feeds, in the order they were built. An
/// imported branch, loop or function call brings only those of its nodes that the run uses; a
/// branch or loop that was built here stands for all of its own. Throws InvalidArgumentError for a
/// fetch or a target that is inside a branch or a loop.
std::vector<Operation> needed_operations(const StepSpec& run);

/// The nodes that Kiln cannot run for one reason.
struct MissingOp {
  std::string op;  ///< Their op, such as "PyFunc".
  /// The words that follow the op's name if Kiln lacks only this form of it, such as "on string
  /// tensors"; else empty.
  std::string reason;
  std::vector<Operation> nodes;  ///< At least one, in the order they were given.
};

/// Those of `operations` that are not runnable, sorted by op and reason. A run that needs one
/// fails; if it is inside a branch or a loop, only once that is entered.
std::vector<MissingOp> missing_ops(const std::vector<Operation>& operations);

/// The tensors to feed, beside the run's own feeds, so that it gets past the ops that Kiln cannot
/// run: the first after them whose dtype a Tensor can hold. A fetch that Kiln cannot compute even
/// from such feeds, as the output of a missing op, adds none.
std::vector<Output> feeds_past_missing_ops(const StepSpec& run);

}  // namespace kiln

#pragma GCC visibility pop
