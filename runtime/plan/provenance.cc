#include "runtime/plan/provenance.h"

#include <algorithm>

#include "runtime/graph/node.h"

namespace kiln {

void Provenance::note_results(const Node& node, const std::vector<Value*>& results) {
  for (const Value* value : results) {
    if (value->constant() != nullptr) constants.try_emplace(value, &node);
  }
  if (!results.empty() && std::ranges::all_of(results, &Value::constant)) folded.insert(&node);
}

void Provenance::pass_on(const Instr& retired, const Instr& successor) {
  const std::vector<const Node*> nodes = work_of(retired);
  std::vector<const Node*>& list = taken_over_[&successor];
  list.insert(list.end(), nodes.begin(), nodes.end());
}

void Provenance::note_repeat(const Instr& first, const Instr& repeat) {
  note_added_by_fusion(repeat);
  pass_on(first, repeat);
}

std::vector<const Node*> Provenance::work_of(const Instr& instr) const {
  const auto found = taken_over_.find(&instr);
  std::vector<const Node*> nodes;
  if (found != taken_over_.end()) nodes = found->second;
  if (instr.origin != nullptr && !added_by_fusion_.contains(&instr)) nodes.push_back(instr.origin);
  sort_by_serial(nodes);
  return nodes;
}

std::vector<const Node*> Provenance::nodes_of(const Instr& instr) const {
  std::vector<const Node*> nodes = work_of(instr);
  if (nodes.empty() && instr.origin != nullptr) nodes.push_back(instr.origin);
  return nodes;
}

void sort_by_serial(std::vector<const Node*>& nodes) {
  std::ranges::sort(nodes, {}, &Node::serial);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
}

}  // namespace kiln
