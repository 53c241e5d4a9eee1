// A graph's nodes, read once through their handles. `kiln inspect` makes several passes over
// perhaps a million nodes, and each call on a handle would look the node up and copy its answer.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_set.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/graph.h"

namespace kiln::cli {

struct Input {
  static constexpr int kControl = -1;

  std::uint32_t producer = 0;  // The position of its node.
  int index = 0;               // Of that node's output, or kControl.
};

struct Node {
  Operation operation{};
  std::string name{};
  std::string_view op{};
  absl::InlinedVector<Input, 2> inputs{};  // The tensors, then the control inputs.
  std::int64_t bytes = 0;
  std::uint32_t position = 0;
  bool is_variable = false;
  bool runnable = true;

  bool takes_tensors() const { return !inputs.empty() && inputs[0].index != Input::kControl; }
};

// All or some of a table's nodes, each after its inputs.
using Nodes = std::vector<const Node*>;

// The length of a vector that has a place for the position of each of `nodes`, and of their inputs.
inline std::size_t position_limit(const Nodes& nodes) {
  return nodes.empty() ? 0 : nodes.back()->position + std::size_t{1};
}

class NodeTable {
 public:
  explicit NodeTable(const Graph& graph);
  NodeTable(const NodeTable&) = delete;
  NodeTable& operator=(const NodeTable&) = delete;

  const Node& operator[](std::size_t position) const { return nodes_[position]; }
  Nodes all() const;
  Nodes select(const std::vector<Operation>& operations) const;

 private:
  absl::node_hash_set<std::string> ops_;  // What each Node::op points into.
  std::vector<Node> nodes_;
};

}  // namespace kiln::cli
