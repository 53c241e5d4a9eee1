#include "runtime/graph/fed_past.h"

#include <algorithm>

#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/tables.h"

namespace kiln {
namespace {

// What a feed is likely meant to get past: a node that cannot run, a look-up, or an input of text.
bool is_obstacle(const Node& node) {
  const bool is_text_input =
      node.op->traits.feedable && node.inputs.empty() && node.outputs[0]->dtype == DType::kString;
  return !node.runnable() || takes_table(*node.op) || is_text_input;
}

bool is_or_owns_obstacle(const Node& node) {
  if (!node.op->traits.has_regions || !is_on_demand(node)) return is_obstacle(node);
  std::vector<Edge> outputs;
  for (int i = 0; i < std::ssize(node.outputs); ++i) outputs.push_back({&node, i});
  const PrunedGraph needs = find_needs_within(node, outputs);
  return std::ranges::any_of(needs.inner_nodes, [&](const Node* inner) {
    return is_obstacle(*inner) && !needs.is_idle(*inner);
  });
}

}  // namespace

HashSet<const Node*> FedPast::find_passed() const {
  std::vector<const Node*> pending;
  pending.reserve(fed_.size());
  for (const auto& [edge, input] : fed_) pending.push_back(edge.node);
  HashSet<const Node*> seen;
  HashSet<const Node*> passed;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (is_or_owns_obstacle(*node)) passed.insert(node);
    for (const Edge& input : node->inputs) pending.push_back(input.node);
  }
  return passed;
}

bool FedPast::hides(const Node& check) {
  if (!passed_) passed_ = find_passed();
  if (passed_->empty()) return false;
  HashSet<const Node*> seen;
  for (std::vector<const Node*> pending = {&check}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (passed_->contains(node)) return true;
    if (clear_.contains(node) || !seen.insert(node).second) continue;
    for (const Edge& input : node->inputs) {
      if (!fed_.contains(input)) pending.push_back(input.node);
    }
  }
  clear_.merge(seen);
  return false;
}

}  // namespace kiln
