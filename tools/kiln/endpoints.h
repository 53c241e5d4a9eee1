// The tensors that `kiln inspect` suggests feeding and fetching.
#pragma once

#include <vector>

#include "tools/kiln/bloat.h"

namespace kiln::cli {

struct Endpoints {
  // Each can be fetched by a run that feeds the inputs.
  std::vector<Edge> outputs;
  // What the outputs or a training step need: placeholders, and the tensors that
  // come right after nodes which Kiln cannot run.
  std::vector<Edge> inputs;
  // The other placeholders.
  std::vector<Edge> unused_inputs;
};

// `nodes` are all of a graph's. `declared` are its signatures' outputs, if it has any.
Endpoints suggest_endpoints(const Nodes& nodes, const std::vector<Edge>& declared);
// For a run with these fetches and feeds.
Endpoints endpoints_of_run(const Nodes& nodes, const std::vector<Edge>& fetched,
                           const std::vector<Edge>& fed);

}  // namespace kiln::cli
