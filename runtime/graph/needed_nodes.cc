#include "runtime/graph/needed_nodes.h"

#include <algorithm>

#include "runtime/base/stack.h"
#include "runtime/graph/fed_past.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/region.h"

namespace kiln {
namespace {

using Regions = std::vector<std::shared_ptr<const Region>>;

bool is_loop(const Regions& regions) { return std::ranges::any_of(regions, &Region::is_condition); }

// The nodes in a region refer directly to the tensors that it captures. So one walk serves all
// levels, and finds the captures and loop values that are needed without iterating.
class NeedsWalk {
 public:
  // With `only`, every other node of the query's region counts as fed.
  NeedsWalk(RunQuery query, const Node* only) : query_(std::move(query)), only_(only) {}

  PrunedGraph run() {
    graph_.fed = std::move(query_.fed);
    graph_.already_run = std::move(query_.already_run);
    for (const auto& [edge, number] : graph_.fed) graph_.fed_nodes[edge.node] = 0;
    for (const Edge& edge : query_.fetches) need_tensor(edge);
    for (const Node* target : query_.targets) wait_for(target, target->region);
    for (std::size_t next = 0; next < found_.size() || !demands_.empty();) {
      if (demands_.empty()) {
        visit(*found_[next++].second);
        continue;
      }
      const Edge output = demands_.back();
      demands_.pop_back();
      supply(output);
    }
    sort();
    return std::move(graph_);
  }

 private:
  bool is_outside(const Node* node) const {
    return only_ != nullptr && node != only_ && !entered_.contains(node->region);
  }

  bool is_within(const Node& node) const {
    return node.region == query_.region || entered_.contains(node.region);
  }

  // Adds the node to the result, and to the nodes that are still to be visited.
  void need(const Node* node) {
    if (std::exchange(graph_.places[node], 0) != NodeIndex::kNone) return;
    if (!is_within(*node)) {
      fail(node->describe(),
           " is in a branch or a loop's body, so only the op that holds it can run it");
    }
    found_.emplace_back(node->serial, node);
  }

  void wait_for(const Node* control, const Region* region) {
    if (graph_.follows_control(control, region) && !is_outside(control)) need(control);
  }

  void need_tensor(const Edge& edge) {
    if (graph_.feed_of(edge) != nullptr || is_outside(edge.node)) {
      graph_.used_feeds.insert(edge);
      return;
    }
    // A nested op that writes a variable takes the variable itself, whichever alias its nodes name.
    if (const Node* variable = is_within(*edge.node) ? nullptr : variable_behind(edge);
        variable != nullptr && variable != edge.node) {
      return need_tensor({variable, 0});
    }
    need(edge.node);
    if (is_on_demand(*edge.node)) demand(edge);
  }

  // Notes that an output of an on-demand node is needed; supply() then finds what that takes.
  void demand(const Edge& output) {
    if (graph_.demanded.insert(output).second) demands_.push_back(output);
  }

  void need_inputs(const Node& node) {
    // An unrunnable node in a branch fails only if that branch is taken. Computing its inputs
    // outside the branch could fail the run either way.
    if (!node.runnable() && node.region != query_.region) return;
    for (const Edge& edge : node.inputs) need_tensor(edge);
  }

  void visit(const Node& node) {
    for (const Node* control : node.controls) wait_for(control, node.region);
    if (is_on_demand(node)) {
      if (holds_effects(node) && !is_fed_past(node)) start(node);
      return;
    }
    if (node.outputs.empty() && node.op->traits.stateful && is_fed_past(node)) {
      graph_.skipped.insert(&node);
      return;
    }
    if (node.op->traits.is_tape && visit_tape(node)) return;
    need_inputs(node);
    if (const auto value = loop_values_.find(&node); value != loop_values_.end()) {
      demand(value->second);
    }
  }

  // Whether the node's only effects are assertions that this run leaves out; see fed_past.h.
  bool is_fed_past(const Node& node) {
    return only_ == nullptr && node.region == nullptr && node.source() != nullptr &&
           written_inputs(node).empty() && fed_past_.hides(node) && !is_target(node);
  }

  bool is_target(const Node& node) const {
    return std::ranges::find(query_.targets, &node) != query_.targets.end();
  }

  // A tape of an on-demand node needs only the tensor that it records, and none of the node's
  // outputs.
  bool visit_tape(const Node& node) {
    const auto tape = node.attrs.get_object<Tape>(Tape::kAttr);
    const Node& owner = *tape->owner;
    if (!is_on_demand(owner) || !graph_.follows_control(&owner, node.region)) return false;
    start(owner);
    need_tensor(tape->edge);
    return true;
  }

  // What an on-demand node needs whichever outputs it computes. Returns its regions.
  const Regions& start(const Node& node) {
    const auto [entry, is_new] = regions_.try_emplace(&node);
    if (!is_new) return entry->second;
    graph_.started.insert(&node);
    const Regions& regions = entry->second = regions_of(*node.op, node.attrs);
    if (regions.empty() && !node.op->traits.forwards_inputs) need_inputs(node);
    if (!regions.empty() && !is_loop(regions)) need_tensor(node.inputs[0]);
    for (const auto& region : regions) enter(node, *region);
    return regions;
  }

  void enter(const Node& owner, const Region& region) {
    entered_.insert(&region);
    for (int i = 0; i < std::ssize(region.params); ++i) {
      loop_values_[region.params[i].node] = {&owner, i};
    }
    if (region.is_condition) need_tensor(region.results[0]);
    for (const Node* effect : region.effects) wait_for(effect, &region);
  }

  void supply(const Edge& output) {
    const Node& node = *output.node;
    const Regions& regions = start(node);
    if (node.op->traits.forwards_inputs || is_loop(regions)) need_tensor(node.inputs[output.index]);
    for (const auto& region : regions) {
      if (!region->is_condition) need_tensor(region->results[output.index]);
    }
  }

  void sort() {
    std::sort(found_.rbegin(), found_.rend());  // From that end they are nearly in order.
    graph_.nodes.reserve(found_.size());
    for (auto entry = found_.rbegin(); entry != found_.rend(); ++entry) {
      const Node* node = entry->second;
      std::vector<const Node*>& list =
          node->region == query_.region ? graph_.nodes : graph_.inner_nodes;
      graph_.places[node] = static_cast<std::uint32_t>(list.size());
      list.push_back(node);
    }
  }

  RunQuery query_;
  const Node* only_;
  PrunedGraph graph_;
  FedPast fed_past_{graph_.fed};
  std::vector<std::pair<std::uint64_t, const Node*>> found_;  // With their serial numbers.
  std::vector<Edge> demands_;                                 // Not supplied yet.
  HashMap<const Node*, Regions> regions_;                     // Of the nodes that are started.
  HashSet<const Region*> entered_;
  HashMap<const Node*, Edge> loop_values_;  // From a region's parameter to the loop's output.
};

}  // namespace

bool holds_effects(const Node& node) {
  const auto has_effects = [](const auto& region) { return !region->effects.empty(); };
  return node.op->traits.has_regions &&
         (!written_inputs(node).empty() ||
          std::ranges::any_of(regions_of(*node.op, node.attrs), has_effects));
}

const int* PrunedGraph::feed_of(const Edge& edge) const {
  if (fed_nodes.find(edge.node) == NodeIndex::kNone) return nullptr;
  const auto found = fed.find(edge);
  return found != fed.end() ? &found->second : nullptr;
}

bool PrunedGraph::follows_control(const Node* node, const Region* region) const {
  // An edge from outside a region is on the op that holds the region.
  if (node->region != region || already_run.contains(node)) return false;
  for (int i = 0; i < std::ssize(node->outputs); ++i) {
    if (feed_of({node, i}) == nullptr) return true;
  }
  return node->outputs.empty();
}

bool PrunedGraph::is_idle(const Node& node) const {
  return is_on_demand(node) ? !started.contains(&node) : skipped.contains(&node);
}

bool PrunedGraph::has(const Edge& edge) const {
  if (feed_of(edge) != nullptr) return true;
  return is_on_demand(*edge.node) ? demanded.contains(edge)
                                  : places.find(edge.node) != NodeIndex::kNone;
}

PrunedGraph find_needs(RunQuery query) { return NeedsWalk(std::move(query), nullptr).run(); }

PrunedGraph nodes_run_for(const Region& region, std::vector<Edge> fetches) {
  RunQuery query{.fetches = std::move(fetches), .targets = region.effects, .region = &region};
  std::erase_if(query.targets, [&](const Node* node) { return node->region != &region; });
  for (const Edge& param : region.params) query.fed[param] = 0;
  for (const Region::Capture& capture : region.captures) query.fed[capture.edge] = 0;
  return find_needs(std::move(query));
}

bool has_effects_or_draws(const Node& node) {
  if (!written_inputs(node).empty()) return true;
  if (!node.op->traits.has_regions) return node.op->traits.stateful;
  require_stack("plan branches and loops that are nested this deep");
  return std::ranges::any_of(regions_of(*node.op, node.attrs), [](const auto& region) {
    return std::ranges::any_of(nodes_run_for(*region, region->results).nodes,
                               [](const Node* inner) { return has_effects_or_draws(*inner); });
  });
}

PrunedGraph find_needs_within(const Node& owner, const std::vector<Edge>& outputs) {
  return NeedsWalk({.fetches = outputs, .region = owner.region}, &owner).run();
}

}  // namespace kiln
