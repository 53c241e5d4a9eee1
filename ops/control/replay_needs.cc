#include "ops/control/replay_needs.h"

#include <algorithm>
#include <array>

#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/on_demand.h"

namespace kiln {
namespace {

class ReplayWalk {
 public:
  ReplayWalk(const Node& loop, const Region& body, std::span<const int> updated, PrunedGraph run)
      : body_(body), run_(std::move(run)) {
    for (const int input : updated) written_.insert(variable_behind(loop.inputs[input]));
    for (int i = 0; i < std::ssize(body.params); ++i) params_[body.params[i]] = i;
    for (const Node* node : run_.nodes) sources_[node] = source_of(*node);
  }

  ReplayNeeds find(std::span<const Edge> taped, std::span<const Accumulator> accumulators) {
    for (std::size_t place = 0; place < taped.size(); ++place) {
      if (!can_recompute(taped[place])) continue;
      needs_.recomputed.push_back(place);
      pending_.push_back(taped[place]);
    }
    for (const Accumulator& accumulator : accumulators) {
      if (!can_recompute(accumulator.item)) continue;
      needs_.accumulators.push_back(accumulator);
      pending_.push_back(accumulator.item);
    }
    while (!pending_.empty()) {
      const Edge edge = pending_.back();
      pending_.pop_back();
      if (seen_.insert(edge).second) visit(edge);
    }
    std::ranges::sort(needs_.values);
    return std::move(needs_);
  }

 private:
  // Where a node's results come from. A node with inputs of several kinds is of the last of them.
  enum class Source : std::uint8_t { kOutside, kUnrepeatable, kLoopValues };

  bool is_written(const Edge& edge) const { return written_.contains(variable_behind(edge)); }

  Source source_of(const Edge& edge) const {
    if (params_.contains(edge)) return Source::kLoopValues;
    const auto found = sources_.find(edge.node);
    return found != sources_.end() ? found->second : Source::kOutside;
  }

  Source source_of(const Node& node) {
    if (node.op->traits.is_tape) {
      const Node* owner = node.attrs.get_object<Tape>(Tape::kAttr)->owner;
      return source_of(Edge{owner, 0});
    }
    if (has_effects_or_draws(node) ||
        std::ranges::any_of(node.inputs, [&](const Edge& edge) { return is_written(edge); })) {
      unrepeatable_.insert(&node);
      needs_.unrepeatable.push_back(&node);
      return Source::kUnrepeatable;
    }
    // What is made from draws alone, as a dropout's mask is, takes their place.
    Source source = Source::kOutside;
    for (const Edge& input : node.inputs) source = std::max(source, source_of(input));
    return source;
  }

  bool is_given(const Edge& edge) const { return source_of(edge) == Source::kUnrepeatable; }

  bool can_recompute(const Edge& edge) const {
    return edge.node->region == &body_ && !is_given(edge);
  }

  void visit(const Edge& edge) {
    if (const auto param = params_.find(edge); param != params_.end()) {
      needs_.values.push_back(param->second);
      pending_.push_back(body_.results[param->second]);
    } else if (edge.node->region != &body_) {
      needs_.captures.insert(edge);
    } else if (is_given(edge)) {
      needs_.given.push_back(edge);
    } else if (edge.node->op->traits.forwards_inputs && is_on_demand(*edge.node)) {
      pending_.push_back(edge.node->inputs[edge.index]);
      visit_with_controls(edge.node->controls);
    } else {
      visit_with_controls(std::array{edge.node});
    }
  }

  void visit_with_controls(std::span<const Node* const> first) {
    for (std::vector<const Node*> nodes(first.begin(), first.end()); !nodes.empty();) {
      const Node& node = *nodes.back();
      nodes.pop_back();
      if (!sources_.contains(&node) || unrepeatable_.contains(&node) ||
          !visited_.insert(&node).second) {
        continue;
      }
      // An imported node may have inputs that this run does not compute.
      for (const Edge& input : node.inputs) {
        if (run_.fed.contains(input) ? run_.used_feeds.contains(input) : run_.has(input)) {
          pending_.push_back(input);
        }
      }
      nodes.insert(nodes.end(), node.controls.begin(), node.controls.end());
    }
  }

  const Region& body_;
  const PrunedGraph run_;
  HashSet<const Node*> written_;
  FlatMap<Edge, int> params_;
  FlatMap<const Node*, Source> sources_;
  HashSet<const Node*> unrepeatable_;
  FlatSet<const Node*> visited_;
  FlatSet<Edge> seen_;
  std::vector<Edge> pending_;
  ReplayNeeds needs_;
};

}  // namespace

std::optional<ReplayNeeds> find_replay_needs(const Node& loop, const Region& body,
                                             std::span<const std::int64_t> needed,
                                             std::span<const int> updated,
                                             std::span<const Edge> taped,
                                             std::span<const Accumulator> accumulators) {
  std::vector<Edge> fetches(taped.begin(), taped.end());
  std::erase_if(fetches, [&](const Edge& edge) { return edge.node->region != &body; });
  FlatSet<Edge> is_taped;
  for (const Edge& edge : fetches) is_taped.insert(edge);
  for (const std::int64_t value : needed) fetches.push_back(body.results[value]);
  ReplayNeeds needs = ReplayWalk(loop, body, updated, nodes_run_for(body, std::move(fetches)))
                          .find(taped, accumulators);
  // A list that is recorded in each iteration would be copied in each. An alias of a variable that
  // the loop writes has no one value to record.
  const auto cannot_be_recorded = [&](const Edge& edge) {
    return !is_taped.contains(edge) && (edge.info().is_list() || variable_behind(edge) != nullptr);
  };
  const HashSet<int> written(updated.begin(), updated.end());
  const auto is_written = [&](const Region::Capture& capture) {
    return needs.captures.contains(capture.edge) && written.contains(capture.input);
  };
  // A control edge from a push would make a replay push again.
  const auto is_replayed = [&](const Accumulator& accumulator) {
    return std::ranges::binary_search(needs.values, accumulator.value);
  };
  if ((needs.recomputed.empty() && needs.accumulators.empty()) ||
      std::ranges::any_of(accumulators, is_replayed) ||
      std::ranges::any_of(needs.given, cannot_be_recorded) ||
      std::ranges::any_of(body.captures, is_written)) {
    return std::nullopt;
  }
  return needs;
}

}  // namespace kiln
