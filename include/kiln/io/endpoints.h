/// \file
/// What to feed and fetch in a model that comes without instructions, as `kiln inspect` finds it.
#pragma once

#include <vector>

#include "kiln/graph.h"
#include "kiln/session.h"

#pragma GCC visibility push(default)

namespace kiln {

/// A model's inputs and outputs. The inputs are in the order they were built.
struct Endpoints {
  /// What to feed: placeholders, and the tensors that follow ops which Kiln cannot run.
  std::vector<Output> inputs;
  /// The other placeholders, such as one for text that only such an op reads.
  std::vector<Output> unused_inputs;
  /// What to fetch.
  std::vector<Output> outputs;
};

/// Guesses a graph's outputs from its edges and names, and finds the inputs that they and its
/// training steps need. Give `results` if you know them, such as the signatures' outputs: those
/// that a run can fetch are taken as they are. If it can fetch none, as with a label, the last
/// tensors before them that it can fetch stand in.
Endpoints suggest_endpoints(const Graph& graph, const std::vector<Output>& results = {});

/// The endpoints of one run. Its fetches are the outputs, and its feeds are among the inputs.
Endpoints endpoints_of(const StepSpec& run);

}  // namespace kiln

#pragma GCC visibility pop
