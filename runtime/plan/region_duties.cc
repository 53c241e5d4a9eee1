#include "runtime/plan/region_duties.h"

#include <utility>
#include <vector>

#include "runtime/graph/on_demand.h"
#include "runtime/op/signature.h"

namespace kiln {

RegionDuties::RegionDuties(const PrunedGraph& graph) : graph_(graph) {
  find_written_variables();
  find_tapes();
}

// An on-demand branch or loop writes only what the needed nodes inside it do.
void RegionDuties::find_written_variables() {
  for (const auto* nodes : {&graph_.nodes, &graph_.inner_nodes}) {
    for (const Node* node : *nodes) {
      if (node->op->traits.has_regions && is_on_demand(*node)) continue;
      for (const int index : written_inputs(*node)) {
        written_.insert(variable_behind(node->inputs[index]));
      }
    }
  }
}

void RegionDuties::find_tapes() {
  for (const Node* node : graph_.nodes) {
    if (!node->op->traits.is_tape) continue;
    const auto tape = node->attrs.get_object<Tape>(Tape::kAttr);
    std::shared_ptr<TapedEdges>& taped = taped_[tape->owner];
    if (!taped) taped = std::make_shared<TapedEdges>();
    tape_index_[node] = tape->owner->outputs.size() + taped->edges.size();
    taped->edges.push_back(tape->edge);
  }
}

bool RegionDuties::leaves_out(const Node& node, int output) const {
  return node.op->traits.has_regions && is_on_demand(node) && output < std::ssize(node.outputs) &&
         !graph_.demanded.contains(Edge{&node, output});
}

std::optional<Attrs> RegionDuties::attrs_of(const Node& node) const {
  if (!node.op->traits.has_regions) return std::nullopt;
  std::vector<std::int64_t> needed;
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (!leaves_out(node, i)) needed.push_back(i);
  }
  std::vector<std::int64_t> updated;
  const std::vector<int> declared = written_inputs(node);
  for (const int index : declared) {
    if (written_.contains(variable_behind(node.inputs[index]))) updated.push_back(index);
  }
  const bool needs_all = needed.size() == node.outputs.size();
  const auto taped = taped_.find(&node);
  if (needs_all && updated.size() == declared.size() && taped == taped_.end()) {
    return std::nullopt;
  }
  Attrs attrs = node.attrs;
  attrs.set(kUpdatedInputs, std::move(updated));
  if (!needs_all) attrs.set(kNeededOutputs, std::move(needed));
  if (taped != taped_.end()) attrs.set(TapedEdges::kAttr, taped->second);
  return attrs;
}

}  // namespace kiln
