#include "runtime/plan/refusal.h"

#include <algorithm>

#include "runtime/graph/missing_ops.h"
#include "runtime/op/file_op.h"

namespace kiln {

void refuse_in_session(const PrunedGraph& graph, bool allows_file_ops) {
  const auto is_file_op = [](const Node* node) {
    return !node->runnable() && file_op_in(node->attrs) != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, is_file_op)) return refuse_unrunnable(graph);
  if (allows_file_ops) {
    PrunedGraph others = graph;
    std::erase_if(others.nodes, is_file_op);
    return refuse_unrunnable(others);
  }
  try {
    refuse_unrunnable(graph);
  } catch (const UnimplementedError& error) {
    throw UnimplementedError(cat(error.what(),
                                 "\nOps that read and write files run only in a session with "
                                 "SessionOptions::allow_file_ops. Set it if you trust the graph."));
  }
}

}  // namespace kiln
