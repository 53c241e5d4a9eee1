// Finds the nodes that the request needs (see runtime/graph/needed_nodes.h), and refuses the run if
// any of them cannot run: UnimplementedError lists every op that Kiln lacks, and
// InvalidArgumentError names an invalid node or a placeholder that is not fed.
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/refusal.h"

namespace kiln {
namespace {

void refuse_unfed(const std::vector<const Node*>& nodes) {
  std::string message;
  for (const Node* node : nodes) {
    if (!node->op->traits.feedable || !node->inputs.empty()) continue;
    const TensorInfo& info = *node->outputs.front();
    message += cat(message.empty() ? "" : "\n", "You must feed a value for placeholder tensor '",
                   printable(node->name), "' with dtype ", info.dtype, " and shape ", info.shape,
                   ": ", node->describe());
  }
  require(message.empty(), message);
}

}  // namespace

void passes::prune(Compilation& compilation) {
  const PlanRequest& request = *compilation.request;
  RunQuery query{.fetches = request.fetches, .targets = request.targets, .region = request.region};
  for (int i = 0; i < std::ssize(request.inputs); ++i) {
    for (const Edge& edge : request.inputs[i].edges) query.fed[edge] = i;
  }
  query.already_run.insert(request.already_run.begin(), request.already_run.end());
  compilation.needed = find_needs(std::move(query));
  refuse_in_session(compilation.needed, compilation.program.environment().allows_file_ops);
  refuse_unfed(compilation.needed.nodes);
}

}  // namespace kiln
