#include "io/tensorflow/export/needed_nodes.h"

#include <algorithm>

#include "io/tensorflow/format/back_edges.h"
#include "io/tensorflow/format/special_forms.h"
#include "ops/control/regions.h"
#include "runtime/graph/on_demand.h"

namespace kiln::io {
namespace {

void add_needs_in_regions(const Node& node, std::vector<Edge>& pending) {
  for (const auto& region : regions_of(*node.op, node.attrs)) {
    pending.insert(pending.end(), region->results.begin(), region->results.end());
    for (const Node* effect : region->effects) pending.push_back({effect, Edge::kWholeNode});
  }
  if (node.op->traits.is_tape) {
    pending.push_back(node.attrs.get_object<Tape>(Tape::kAttr)->edge);
  }
}

// A branch or a loop is written whole, and a gradient function needs all that its node takes.
bool can_be_cut_down(const Node& node) {
  return is_on_demand(node) && !node.op->traits.has_regions && !node.attrs.has(kGradientFunction);
}

// With `used`, follows only the used outputs of nodes that can be cut down, and notes them there.
std::vector<const Node*> walk_back(const std::vector<Edge>& roots, HashSet<Edge>* used) {
  HashSet<const Node*> seen;
  std::vector<const Node*> needed;
  for (std::vector<Edge> pending = roots; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    const Node& node = *edge.node;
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
    for (const Edge& input : inputs_with_back_edges(node)) pending.push_back(input);
    add_needs_in_regions(node, pending);
  }
  std::ranges::sort(needed, {}, &Node::serial);
  return needed;
}

}  // namespace

std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots) {
  return walk_back(roots, nullptr);
}

UsedPart::UsedPart(const std::vector<Edge>& roots) : nodes_(walk_back(roots, &used_)) {}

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
