// The edges that close a TensorFlow 1 loop which an import had to leave flat.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/graph/node.h"

namespace kiln::io {

// The inputs of a Merge that come from a NextIteration. Kiln's graph has no cycles, so the Merge
// keeps them as an attribute, from which an export writes them again.
struct BackEdges : AttrObject {
  static constexpr std::string_view kAttr = "_kiln_back_edges";

  struct Input {
    int position = 0;  // Among all the node's inputs, in rising order.
    Edge edge{};
  };
  std::vector<Input> inputs;

  std::size_t bytes() const override { return sizeof(*this) + (inputs.size() * sizeof(Input)); }
};

// The node's inputs with its back edges in their places.
inline std::vector<Edge> inputs_with_back_edges(const Node& node) {
  std::vector<Edge> inputs(node.inputs.begin(), node.inputs.end());
  if (!node.attrs.has(BackEdges::kAttr)) return inputs;
  const auto back_edges = node.attrs.get_object<BackEdges>(BackEdges::kAttr);
  for (const BackEdges::Input& input : back_edges->inputs) {
    inputs.insert(inputs.begin() + input.position, input.edge);
  }
  return inputs;
}

}  // namespace kiln::io
