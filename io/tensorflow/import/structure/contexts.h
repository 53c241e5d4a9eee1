// Which branch or loop, or "context", each node of a TensorFlow 1 graph is in.
//
// Such a graph is flat: a node is in a branch because it depends on one output of a Switch, and in
// a loop because it depends on an Enter. One pass in the order of the nodes finds the contexts:
//
//   s = Switch(x, p)   at the top; makes the contexts "p is false" and "p is true"
//   a = Neg(s:1)       in "p is true", the innermost context among its inputs
//   y = Merge(s:0, a)  joins the two, so it is at the top again
//
// A node that fits no such structure is marked as broken, and is not lifted.
#pragma once

#include <cstdint>
#include <vector>

#include "io/tensorflow/import/nodes/sort_nodes.h"

namespace kiln::io {

enum class Role : std::uint8_t {
  kPlain,
  kSwitch,  // Into a branch.
  kMerge,   // Out of two branches.
  kEnter,
  kLoopMerge,  // A loop value.
  kLoopCond,
  kLoopSwitch,
  kNextIteration,
  kExit,
  kArray,    // Makes a TensorArray: a handle, and a "flow" that orders the array's uses.
  kArrayOp,  // Takes a handle first and a flow last.
};

// A loop, or one branch of all the conds on one predicate. The context of a true branch has the
// index after that of its false branch.
struct Context {
  static constexpr int kTop = 0;
  enum class Kind : std::uint8_t { kTop, kIfFalse, kIfTrue, kLoop };

  Kind kind = Kind::kTop;
  int parent = kTop;
  int depth = 0;
  int loop_cond = kNoNode;
};

// What is found out about one node. Its numbers are places, or indices in Contexts::contexts.
struct Placement {
  Role role = Role::kPlain;
  int context = Context::kTop;  // Where the node runs: outside, for a Switch, Enter, Merge or Exit.
  int entered = Context::kTop;  // Where its first output goes.
  int via_switch = kNoNode;     // A Switch through which it came into its innermost branch.
  int array = kNoNode;          // The TensorArray whose handle is its first output.
  int flow_output = -1;
  int flow_array = kNoNode;  // The TensorArray whose flow that is.
  bool broken = false;       // It fits no structure that Kiln has, whatever comes before it.
};

struct Contexts {
  std::vector<Context> contexts;
  std::vector<Placement> nodes;

  // Whether the context `inner` is `outer`, or lies within it.
  bool encloses(int outer, int inner) const;
  int context_of(const InputRef& input) const;
  bool is_flow(const InputRef& input) const;
  bool is_handle(const InputRef& input) const;
  // The Switch on whose predicate a Merge's input depends.
  int switch_of(const InputRef& input) const;
};

// False if find_contexts() would find nothing.
bool has_flat_control_flow(const NodeDefs& defs);
// Throws ResourceExhaustedError past the limit of nesting.
Contexts find_contexts(const NodeDefs& defs, const SortedNodes& sorted);

}  // namespace kiln::io
