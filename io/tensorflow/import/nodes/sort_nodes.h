// The edges between a file's nodes, and an order in which to add them. A node is known by its
// "place", which is its index in the file's list.
//
// A file may list a node before its inputs. For [y = Neg(x), x, z], the input of y is {node: 1},
// and a depth-first search gives the order 1, 0, 2.
#pragma once

#include <absl/container/inlined_vector.h>

#include <string>
#include <string_view>
#include <vector>

#include "io/tensorflow/format/node_def.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln::io {

// Tensors of the graph that replace those of the file, as an input map asks. The key is
// TensorName::to_string(), and the file need not have such a tensor.
using Bindings = HashMap<std::string, Edge>;

constexpr int kNoNode = -1;  // For a place in the file's list.

// An input of a file's node: an output of another, or the tensor `bound` from the Bindings.
struct InputRef {
  static constexpr int kBound = -1;

  int node = kBound;  // A place in the file's list.
  int index = 0;      // As in TensorName.
  Edge bound{};
  bool back_edge = false;  // From a NextIteration to its Merge.

  bool is_control() const { return index == Edge::kWholeNode; }
};

using InputRefs = absl::InlinedVector<InputRef, 2>;

struct SortedNodes {
  std::vector<InputRefs> inputs;  // Of each node, as the file lists them.
  // Each node after its inputs, other than back edges. It is the file's order if that will do.
  std::vector<int> order;
};

// Takes linear time. Throws for a name that is used twice, a missing input, or a cycle.
SortedNodes sort_nodes(const NodeDefs& nodes, const Bindings& bindings = {});

// Only the order, for `inputs` that may differ from those that the file lists.
std::vector<int> order_nodes(const NodeDefs& nodes, const std::vector<InputRefs>& inputs);

}  // namespace kiln::io
