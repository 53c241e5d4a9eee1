#include "runtime/plan/taken_branch.h"

#include <algorithm>
#include <any>

#include "runtime/graph/on_demand.h"
#include "runtime/graph/region.h"
#include "runtime/plan/refusal.h"

namespace kiln {

std::optional<TakenBranch> taken_branch(const OpDef& op, const Attrs& attrs, const Tensor& selector,
                                        bool allows_file_ops) {
  const auto* choose = std::any_cast<ChooseRegion>(&op.data);
  if (choose == nullptr || attrs.has(TapedEdges::kAttr)) return std::nullopt;
  const auto regions = regions_of(op, attrs);
  const Region& region = *regions[(*choose)(selector, regions.size())];
  if (std::ranges::any_of(region.captures, &Region::Capture::written)) return std::nullopt;

  PlanRequest request{.fetches = region.results, .targets = region.effects, .region = &region};
  if (attrs.has(kNeededOutputs)) {
    request.fetches.clear();
    for (const std::int64_t i : attrs.get_ints(kNeededOutputs)) {
      request.fetches.push_back(region.results[i]);
    }
  }
  // The owner has already waited for any effect that lies outside the region.
  std::erase_if(request.targets, [&](const Node* node) { return node->region != &region; });
  RunQuery query{.fetches = request.fetches, .targets = request.targets, .region = &region};
  for (const Region::Capture& capture : region.captures) query.fed[capture.edge] = capture.input;
  PrunedGraph graph = find_needs(std::move(query));
  refuse_in_session(graph, allows_file_ops);
  const auto needs_feed = [](const Node* node) {
    return node->op->traits.feedable && node->inputs.empty();
  };
  if (std::ranges::any_of(graph.nodes, needs_feed)) return std::nullopt;  // The branch says so.
  return TakenBranch{std::move(request), std::move(graph)};
}

}  // namespace kiln
