// A session's state as a whole, for checkpoints.
#pragma once

#include <vector>

#include "kiln/session.h"
#include "runtime/exec/random_streams.h"

namespace kiln {

struct SavedState {
  std::vector<Tensor> values;        // One for each variable that was named; shared, not copied.
  std::vector<SavedStream> streams;  // Sorted by node.
};

// A look-up table counts as a variable here; see runtime/graph/tables.h.
struct SessionAccess {
  // As Session::run(), but keeps no plan.
  static void run_once(Session& session, const Targets& targets, const Feeds& feeds);
  // The state between two runs that write. Throws FailedPreconditionError, naming the variable, if
  // one is uninitialized.
  static SavedState snapshot(const Session& session, const std::vector<Variable>& variables);
  // Sets the variables and streams, all or none; a value that does not fit its variable throws
  // InvalidArgumentError. A stream whose node the graph lacks is ignored.
  static void restore(Session& session, const std::vector<Variable>& variables,
                      const SavedState& state);

  // The same two for variables' own nodes, of the session's graph, without the checks. A variable
  // that is uninitialized gives an empty Tensor.
  static SavedState read_nodes(const Session& session, const std::vector<const Node*>& variables);
  static void write_nodes(Session& session, const std::vector<const Node*>& variables,
                          const SavedState& state);
};

}  // namespace kiln
