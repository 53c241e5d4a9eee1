#include "runtime/graph/blocked_tensors.h"

#include <algorithm>

#include "runtime/graph/on_demand.h"
#include "runtime/graph/region.h"

namespace kiln {

bool can_feed_or_fetch(const Edge& edge) {
  return edge.index != Edge::kWholeNode && edge.node->region == nullptr &&
         is_supported(edge.info().dtype) && !edge.info().is_list();
}

std::vector<const Node*> nodes_with_graph(const GraphStore& store) {
  if (!store.is_scratch()) return store.nodes();
  // The scratch's nodes are read first, so that the graph's have all of their inputs.
  const std::vector<const Node*> own = store.nodes();
  std::vector<const Node*> nodes = store.root().nodes();
  nodes.insert(nodes.end(), own.begin(), own.end());
  return nodes;
}

BlockedTensors::BlockedTensors(const GraphStore& store) {
  for (const Node* node : nodes_with_graph(store)) decide(*node);
}

PrunedGraph BlockedTensors::needs_when_fed_past(RunQuery query) const {
  std::erase_if(query.fetches, [&](const Edge& edge) { return contains(edge); });
  std::erase_if(query.targets,
                [&](const Node* node) { return contains({node, Edge::kWholeNode}); });
  for (const Edge& edge : blocked_) {
    if (can_feed_or_fetch(edge)) query.fed.insert({edge, 0});
  }
  return find_needs(query);
}

void BlockedTensors::decide(const Node& node) {
  if (blocked_.empty() && node.runnable()) return;
  const bool can_start = can_wait_for(node.controls);
  const bool on_demand = is_on_demand(node);
  const bool can_run_whole = node.runnable() && can_have_inputs(node);
  for (int index = Edge::kWholeNode; index < std::ssize(node.outputs); ++index) {
    const Edge edge{&node, index};
    const bool can_compute = can_start && (on_demand ? can_compute_on_demand(edge) : can_run_whole);
    if (!can_compute) blocked_.insert(edge);
  }
}

bool BlockedTensors::can_have_inputs(const Node& node) const {
  return std::ranges::all_of(node.inputs, [&](const Edge& input) { return can_have(input); });
}

bool BlockedTensors::can_wait_for(const std::vector<const Node*>& nodes) const {
  return std::ranges::none_of(nodes,
                              [&](const Node* node) { return contains({node, Edge::kWholeNode}); });
}

bool BlockedTensors::can_compute_on_demand(const Edge& output) const {
  const Node& node = *output.node;
  const bool is_tensor = output.index != Edge::kWholeNode;
  const auto regions = regions_of(*node.op, node.attrs);
  if (regions.empty()) {
    if (!is_tensor) return true;
    if (node.op->traits.forwards_inputs) return can_have(node.inputs[output.index]);
    return node.runnable() && can_have_inputs(node);
  }
  // A branch or a loop that writes no variable has only assertions as effects. A run that feeds
  // past what they check leaves them out, so waiting for the node never blocks it.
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

// A loop value may read the others' values from the iteration before, so it is blocked if its own
// first or next value is, or that of any loop value which it needs.
bool BlockedTensors::can_compute_loop_value(const Edge& output) const {
  const Node& loop = *output.node;
  const std::vector<Edge>& next = regions_of(*loop.op, loop.attrs)[1]->results;
  std::vector<Edge> blocked_values;
  for (int i = 0; i < std::ssize(next); ++i) {
    if (!can_have(loop.inputs[i]) || !can_have(next[i])) blocked_values.push_back({&loop, i});
  }
  if (blocked_values.empty()) return true;
  const PrunedGraph needs = find_needs_within(loop, {output});
  return std::ranges::none_of(blocked_values, [&](const Edge& value) { return needs.has(value); });
}

}  // namespace kiln
