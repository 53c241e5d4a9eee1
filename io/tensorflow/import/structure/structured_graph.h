// A TensorFlow 1 graph with its wiring taken out: what is lifted, from which inputs, in what order.
//
// A node that cannot be lifted is added flat, as the file has it, and so is whatever it needs from
// inside a branch, a loop or a TensorArray. Some nodes are added in both forms: a loop that
// TensorFlow has differentiated still runs forwards, and its gradient still exports.
#pragma once

#include <vector>

#include "io/tensorflow/import/structure/contexts.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

struct Step {
  // Of the wiring only kMerge, kLoopMerge and kExit remain. The rest is gone, or is an Identity.
  Role role = Role::kPlain;
  int context = Context::kTop;
  int position = 0;     // In the order.
  int array = kNoNode;  // For kArrayOp: the node that made the array.
  int branches = 0;     // For kMerge: the context of its false branch.
  int true_input = 1;   // For kMerge: where the file lists the true branch.
  bool lifted = false;
  bool flat = false;
  bool is_identity = false;  // Wiring that has to wait for other nodes.
  // The data inputs begin with, for kMerge: if false, if true, the predicate. For kLoopMerge: the
  // first value and the next. For kExit: its kLoopMerge. A kArrayOp has no handle among them,
  // and after its own has those of each missed write, without the handle and the flow.
  InputRefs inputs;
  std::vector<int> missed_writes;    // For kArrayOp; see missed_writes.h.
  int write_out_of_reach = kNoNode;  // Why it is not lifted, if that is the reason.
  std::vector<InputRef> consumers;   // The lifted node, and the output of this one that it takes.
};

struct Loop {
  InputRef condition;
  std::vector<int> values;  // Its kLoopMerge nodes.
  // The first stands for the whole loop: it has control inputs from all the rest of it, and the
  // other exits have one from it.
  std::vector<int> exits;
};

struct FlowGraph {
  std::vector<Context> contexts;
  std::vector<Step> steps;
  std::vector<int> order;
  HashMap<int, Loop> loops;  // By context.

  const Loop& loop_of(int exit) const {
    return loops.at(steps[steps[exit].inputs[0].node].context);
  }
};

FlowGraph make_flow_graph(const NodeDefs& defs, const SortedNodes& sorted);

}  // namespace kiln::io
