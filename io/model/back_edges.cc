// The public view of the edges that close a TensorFlow 1 loop.
#include "io/tensorflow/format/back_edges.h"

#include "kiln/io/import.h"
#include "runtime/graph/handle_access.h"

namespace kiln {

std::vector<Output> back_edges(const Operation& operation) {
  const auto [store, edge] = HandleAccess::resolve(operation);
  const Attrs& attrs = edge.node->attrs;
  if (!attrs.has(io::BackEdges::kAttr)) return {};
  const auto recorded = attrs.get_object<io::BackEdges>(io::BackEdges::kAttr);
  std::vector<Output> tensors;
  for (const io::BackEdges::Input& input : recorded->inputs) {
    tensors.push_back(HandleAccess::output(store, input.edge));
  }
  return tensors;
}

}  // namespace kiln
