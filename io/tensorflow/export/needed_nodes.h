// The part of a graph that an export must hold.
//
// That is all that the wanted outputs depend on. A frozen graph or a SavedModel holds less: an
// imported call ends in an IdentityN of all its results, and if only result 0 of IdentityN(a, b) is
// used, b is left out and the node is written as IdentityN(a, a). Such a node is "cut down".
#pragma once

#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln::io {

// One step of a walk back: adds the node's inputs, and the results and effects of its branches or
// its loop. Its control inputs are left to the caller.
void add_values_needed(const Node& node, std::vector<Edge>& pending);

// `roots` and all that they depend on, loops included. In the graph's order.
std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots);

// The same, but without the results of imported calls, and the reads in them, that nothing uses.
class UsedPart {
 public:
  // Adds what `roots` depend on when `inputs` are fed.
  void add(const std::vector<Edge>& roots, const std::vector<Edge>& inputs = {});

  const std::vector<const Node*>& nodes() const { return nodes_; }
  // The inputs whose nodes are not in the part.
  std::vector<Edge> loose_inputs() const;
  // Whether none of the node's outputs is used, so that it is written as a NoOp with its control
  // inputs.
  bool is_idle(const Node& node) const;
  // A call's unused results repeat a used one, so that the others keep their numbers.
  std::vector<Edge> inputs_of(const Node& node) const;

 private:
  bool has(const Node& node) const;

  std::vector<Edge> inputs_;
  HashSet<Edge> used_;  // Of the nodes that can be cut down.
  std::vector<const Node*> nodes_;
};

}  // namespace kiln::io
