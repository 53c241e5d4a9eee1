#include "tools/kiln/reach.h"

#include <algorithm>
#include <functional>

#include "ops/control/regions.h"
#include "runtime/graph/node.h"
#include "runtime/graph/on_demand.h"

namespace kiln::cli {

bool can_feed_or_fetch(const Edge& edge) {
  return edge.index != Edge::kWholeNode && edge.node->region == nullptr &&
         is_supported(edge.info().dtype) && edge.info().kind != TensorInfo::Kind::kList;
}

PrunedGraph needs_of_run(const std::vector<Edge>& roots, const std::vector<Edge>& fed) {
  RunQuery request;
  for (const Edge& edge : fed) request.fed[edge] = 0;
  for (const Edge& root : roots) {
    if (root.index == Edge::kWholeNode) {
      request.targets.push_back(root.node);
    } else {
      request.fetches.push_back(root);
    }
  }
  return find_needs(request);
}

Reach::Reach(const Nodes& nodes) {
  for (const Node* node : nodes) {
    const bool can_start = can_wait_for(node->controls);
    const bool has_inputs =
        std::ranges::all_of(node->inputs, std::bind_front(&Reach::can_have, this));
    const bool is_whole = !is_on_demand(*node);
    for (int index = Edge::kWholeNode; index < std::ssize(node->outputs); ++index) {
      const Edge edge{node, index};
      if (can_start && (is_whole ? node->runnable() && has_inputs : can_compute(edge))) continue;
      blocked_.insert(edge);
      if (can_feed_or_fetch(edge)) ways_past_.push_back(edge);
    }
  }
}

bool Reach::can_wait_for(const std::vector<const Node*>& nodes) const {
  return std::ranges::none_of(
      nodes, [&](const Node* node) { return is_blocked({node, Edge::kWholeNode}); });
}

// For an on-demand node.
bool Reach::can_compute(const Edge& output) const {
  const Node& node = *output.node;
  const bool is_tensor = output.index != Edge::kWholeNode;
  const auto regions = regions_of(*node.op, node.attrs);
  if (regions.empty()) {
    if (!is_tensor) return true;
    if (node.op->traits.forwards_inputs) return can_have(node.inputs[output.index]);
    return node.runnable() &&
           std::ranges::all_of(node.inputs, std::bind_front(&Reach::can_have, this));
  }
  // A run that feeds past such a node leaves its assertions out too.
  if (!is_tensor && written_inputs(node).empty()) return true;
  if (regions[0]->is_condition) {
    return can_have(regions[0]->results[0]) && can_wait_for(regions[0]->effects) &&
           can_wait_for(regions[1]->effects) && (!is_tensor || can_compute_loop_value(output));
  }
  return can_have(node.inputs[0]) && std::ranges::any_of(regions, [&](const auto& branch) {
           return can_wait_for(branch->effects) &&
                  (!is_tensor || can_have(branch->results[output.index]));
         });
}

// A loop value may depend on others, from the iteration before.
bool Reach::can_compute_loop_value(const Edge& output) const {
  const Node& loop = *output.node;
  const std::vector<Edge>& next = regions_of(*loop.op, loop.attrs)[1]->results;
  std::vector<Edge> lost;
  for (int i = 0; i < std::ssize(next); ++i) {
    if (!can_have(loop.inputs[i]) || !can_have(next[i])) lost.push_back({&loop, i});
  }
  if (lost.empty()) return true;
  const PrunedGraph needs = find_needs_within(loop, {output});
  return std::ranges::none_of(lost, [&](const Edge& value) { return needs.has(value); });
}

}  // namespace kiln::cli
