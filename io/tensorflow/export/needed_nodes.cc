#include "io/tensorflow/export/needed_nodes.h"

#include <algorithm>
#include <iterator>

#include "io/tensorflow/format/back_edges.h"
#include "io/tensorflow/format/special_forms.h"
#include "ops/control/regions.h"
#include "runtime/graph/on_demand.h"

namespace kiln::io {
namespace {

// A branch or a loop is written whole, and a gradient function needs all that its node takes.
bool can_be_cut_down(const Node& node) {
  return is_on_demand(node) && !node.op->traits.has_regions && !node.attrs.has(kGradientFunction);
}

// With `used`, follows only the used outputs of nodes that can be cut down, and notes them there.
std::vector<const Node*> walk_back(const std::vector<Edge>& roots, HashSet<Edge>* used,
                                   const HashSet<Edge>& fed = {}) {
  HashSet<const Node*> seen;
  std::vector<const Node*> needed;
  for (std::vector<Edge> pending = roots; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    const Node& node = *edge.node;
    if (fed.contains(node.outputs.size() == 1 ? Edge{&node, 0} : edge)) continue;
    const bool is_cut_down = used != nullptr && can_be_cut_down(node);
    if (is_cut_down && edge.index != Edge::kWholeNode && used->insert(edge).second) {
      if (node.op->traits.forwards_inputs) {
        pending.push_back(node.inputs[edge.index]);
      } else {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      }
    }
    if (!seen.insert(&node).second) continue;
    needed.push_back(&node);
    for (const Node* control : node.controls) pending.push_back({control, Edge::kWholeNode});
    if (is_cut_down) continue;
    add_values_needed(node, pending);
    if (node.op->traits.is_tape) pending.push_back(node.attrs.get_object<Tape>(Tape::kAttr)->edge);
  }
  std::ranges::sort(needed, {}, &Node::serial);
  return needed;
}

}  // namespace

void add_values_needed(const Node& node, std::vector<Edge>& pending) {
  for (const Edge& input : inputs_with_back_edges(node)) pending.push_back(input);
  for (const auto& region : regions_of(*node.op, node.attrs)) {
    pending.insert(pending.end(), region->results.begin(), region->results.end());
    for (const Node* effect : region->effects) pending.push_back({effect, Edge::kWholeNode});
  }
}

std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots) {
  return walk_back(roots, nullptr);
}

void UsedPart::add(const std::vector<Edge>& roots, const std::vector<Edge>& inputs) {
  const auto add_needs = [&](const std::vector<Edge>& wanted, const HashSet<Edge>& fed) {
    HashSet<Edge> used;
    const std::vector<const Node*> needed = walk_back(wanted, &used, fed);
    used_.insert(used.begin(), used.end());
    std::vector<const Node*> all;
    std::ranges::set_union(nodes_, needed, std::back_inserter(all), {}, &Node::serial,
                           &Node::serial);
    nodes_ = std::move(all);
  };
  add_needs(roots, {inputs.begin(), inputs.end()});
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  for (const Edge& input : inputs_) {
    // A placeholder keeps a constant default. A node that is cut down must keep an output that is
    // fed, or that would have another's type.
    const Node& node = *input.node;
    const bool is_plain_placeholder =
        node.op->traits.feedable && node.controls.empty() &&
        (node.inputs.empty() || node.inputs[0].node->op->name == "Const");
    if (is_plain_placeholder || (can_be_cut_down(node) && has(node))) add_needs({input}, {});
  }
}

bool UsedPart::has(const Node& node) const {
  return std::ranges::binary_search(nodes_, node.serial, {}, &Node::serial);
}

std::vector<Edge> UsedPart::loose_inputs() const {
  std::vector<Edge> loose = inputs_;
  std::erase_if(loose, [&](const Edge& input) { return has(*input.node); });
  return loose;
}

bool UsedPart::is_idle(const Node& node) const {
  if (!can_be_cut_down(node)) return false;
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (used_.contains(Edge{&node, i})) return false;
  }
  return true;
}

std::vector<Edge> UsedPart::inputs_of(const Node& node) const {
  if (is_idle(node)) return {};
  std::vector<Edge> inputs = inputs_with_back_edges(node);
  if (!can_be_cut_down(node) || !node.op->traits.forwards_inputs) return inputs;
  int first_used = 0;
  while (!used_.contains(Edge{&node, first_used})) ++first_used;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!used_.contains(Edge{&node, i})) inputs[i] = inputs[first_used];
  }
  return inputs;
}

}  // namespace kiln::io
