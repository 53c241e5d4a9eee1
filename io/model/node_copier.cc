#include "io/model/node_copier.h"

#include <algorithm>
#include <map>

#include "io/tensorflow/export/needed_nodes.h"
#include "io/tensorflow/format/back_edges.h"
#include "ops/control/regions.h"

namespace kiln::io {
namespace {

class NodeCopier {
 public:
  NodeCopier(Change& change, const NodesByName& model, const HashMap<Edge, Edge>& replaced,
             std::string_view prefix)
      : change_(change), model_(model), replaced_(replaced), prefix_(prefix) {}

  std::vector<Edge> copy(std::vector<Edge> outputs) {
    find_needed(outputs);
    for (const Node* node : needed_[nullptr]) {
      if (follows_replaced(*node)) followers_.insert(node);
      if (followers_.contains(node) || !is_shared(*node)) copy_node(*node);
    }
    for (Edge& output : outputs) output = copy_of(output);
    return outputs;
  }

 private:
  void find_needed(std::vector<Edge> pending) {
    HashSet<const Node*> seen;
    while (!pending.empty()) {
      const Edge edge = pending.back();
      pending.pop_back();
      const Node& node = *edge.node;
      if (replacement_of(edge) || !model_.has(node) || !seen.insert(&node).second) continue;
      needed_[node.region].push_back(&node);
      for (const Node* control : node.controls) pending.push_back({control, Edge::kWholeNode});
      add_values_needed(node, pending);
    }
    for (auto& [region, nodes] : needed_) std::ranges::sort(nodes, {}, &Node::serial);
  }

  // Waiting for a node whose only output is replaced becomes waiting for the replacement.
  const Edge* replacement_of(Edge edge) const {
    if (edge.index == Edge::kWholeNode && edge.node->outputs.size() == 1) edge.index = 0;
    const auto found = replaced_.find(edge);
    return found != replaced_.end() ? &found->second : nullptr;
  }

  bool follows_replaced(const Node& node) const {
    const auto follows = [&](Edge edge) {
      return replacement_of(edge) != nullptr || followers_.contains(edge.node);
    };
    return std::ranges::any_of(node.inputs, follows) ||
           std::ranges::any_of(node.controls, [&](const Node* control) {
             return follows({control, Edge::kWholeNode});
           });
  }

  // Reads and random ops are copied even where no input reaches them, so that each call reads and
  // draws at its own time.
  static bool is_shared(const Node& node) {
    const Traits& traits = node.op->traits;
    const bool is_constant = node.op->name == "Const" && node.controls.empty();
    return is_constant || traits.is_variable || traits.feedable || !node.runnable();
  }

  Edge copy_of(Edge edge) const {
    if (const Edge* replacement = replacement_of(edge)) return *replacement;
    const auto copy = copies_.find(edge.node);
    return copy != copies_.end() ? Edge{copy->second, edge.index} : edge;
  }

  std::vector<const Node*> copies_of(std::vector<const Node*> nodes) const {
    for (const Node*& node : nodes) node = copy_of({node, Edge::kWholeNode}).node;
    return nodes;
  }

  std::string name_for(const Node& node) const { return cat(prefix_, model_.name_within(node)); }

  void copy_node(const Node& node) {
    if (node.op->traits.is_variable) return;  // Even one that waits for an input.
    if (node.attrs.has(BackEdges::kAttr)) {
      throw UnimplementedError(cat(node.describe(), " is part of a loop that Kiln cannot run"));
    }
    const std::string name = name_for(node);
    NodeSpec spec{.op = node.op,
                  .name = name,
                  .naming = NodeSpec::Naming::kAbsolute,
                  .controls = copies_of(node.controls),
                  .attrs = node.attrs,
                  .source = node.source() != nullptr ? *node.source() : std::string_view()};
    for (const Edge& input : node.inputs) spec.inputs.push_back(copy_of(input));
    if (!node.runnable()) {
      for (const TensorInfo* output : node.outputs) spec.outputs.push_back(*output);
    }
    const Node* copy =
        node.op->traits.has_regions ? add_owner(node, spec) : change_.add_node(std::move(spec));
    copies_[&node] = copy;
  }

  // The owner finds its captures anew, so only its first inputs are passed on.
  const Node* add_owner(const Node& owner, const NodeSpec& spec) {
    std::vector<std::shared_ptr<Region>> regions;
    for (const auto& region : regions_of(*owner.op, owner.attrs)) {
      regions.push_back(copy_region(*region));
    }
    if (owner.op->name == "If")
      return add_if(change_, spec, spec.inputs[0], regions[0], regions[1]);
    if (owner.op->name == "Case") return add_case(change_, spec, spec.inputs[0], regions);
    const auto first = spec.inputs.begin();
    return add_while(change_, spec, {first, first + std::ssize(regions[1]->params)}, regions[0],
                     regions[1]);
  }

  std::shared_ptr<Region> copy_region(const Region& region) {
    RegionBuilder builder(change_);
    for (const Edge& param : region.params) {
      const Edge copy =
          builder.add_param(param.info(), name_for(*param.node), NodeSpec::Naming::kAbsolute);
      copies_[param.node] = copy.node;
    }
    const std::vector<const Node*> nodes = std::move(needed_[&region]);
    for (const Node* node : nodes) {
      if (!copies_.contains(node)) copy_node(*node);
    }
    std::vector<Edge> results = region.results;
    for (Edge& result : results) result = copy_of(result);
    return builder.finish(std::move(results), copies_of(region.effects));
  }

  Change& change_;
  const NodesByName& model_;
  const HashMap<Edge, Edge>& replaced_;
  std::string_view prefix_;
  std::map<const Region*, std::vector<const Node*>> needed_;  // Each in the order it was built.
  HashSet<const Node*> followers_;                            // They depend on a replaced tensor.
  HashMap<const Node*, const Node*> copies_;
};

}  // namespace

std::vector<Edge> copy_nodes(Change& change, const NodesByName& model,
                             const HashMap<Edge, Edge>& replaced, const std::vector<Edge>& outputs,
                             std::string_view prefix) {
  return NodeCopier(change, model, replaced, prefix).copy(outputs);
}

}  // namespace kiln::io
