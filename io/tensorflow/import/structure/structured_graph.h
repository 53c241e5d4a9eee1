// A TensorFlow 1 graph with its wiring taken out: what is lifted, from which inputs, in what order.
//
//   the file           its structure
//   s = Switch(x, p)   gone: its consumers take x
//   a = Neg(s:1)       Neg(x), in the context "p is true"
//   y = Merge(s:0, a)  a kMerge with the inputs x, a and p, which becomes an If
//
// A node that cannot be lifted is added flat, as the file has it, and so is whatever it needs from
// inside a branch, a loop or a TensorArray. Some nodes are added in both forms: a loop that
// TensorFlow has differentiated still runs forwards, and its gradient still exports.
#pragma once

#include <vector>

#include "io/tensorflow/import/structure/contexts.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

// One node of the file, without the wiring around it. It refers to other nodes by their places.
struct StructuredNode {
  // Of the wiring only kMerge, kLoopMerge and kExit remain. The rest is gone, or is an Identity.
  Role role = Role::kPlain;
  int context = Context::kTop;
  int position = 0;          // In StructuredGraph::order.
  int array = kNoNode;       // For kArrayOp: the node that made the array.
  int branches = 0;          // For kMerge: the context of its false branch.
  int true_input = 1;        // For kMerge: where the file lists the true branch.
  bool lifted = false;       // Whether it is added in its lifted form.
  bool flat = false;         // Whether it is added as the file has it.
  bool is_identity = false;  // Wiring that stays as an Identity, for its control inputs.
  // The data inputs, and then the control inputs. For these roles the data inputs are:
  //   kMerge      the value if false, the value if true, and the predicate
  //   kLoopMerge  the initial value and the next one
  //   kExit       its kLoopMerge
  //   kArrayOp    its own, without the handle. Last of all come those of each missed write,
  //               without the handle and the flow.
  InputRefs inputs;
  std::vector<int> missed_writes;    // For kArrayOp; see missed_writes.h.
  int unrepeatable_write = kNoNode;  // A missed write that keeps it from being lifted.
  std::vector<InputRef> consumers;   // The lifted node, and the output of this one that it takes.
};

struct Loop {
  InputRef condition;
  std::vector<int> values;  // Its kLoopMerge nodes.
  // Its kExit nodes. The While is added at the first, so that one has control inputs from all the
  // rest of the loop, and the other exits have one from it.
  std::vector<int> exits;
};

struct StructuredGraph {
  std::vector<Context> contexts;
  std::vector<StructuredNode> nodes;
  std::vector<int> order;
  HashMap<int, Loop> loops;  // By context.

  const Loop& loop_of(int exit) const {
    return loops.at(nodes[nodes[exit].inputs[0].node].context);
  }
};

StructuredGraph find_structure(const NodeDefs& defs, const SortedNodes& sorted);

}  // namespace kiln::io
