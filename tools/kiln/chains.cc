#include "chains.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

#include <algorithm>
#include <array>

namespace kiln::cli {
namespace {

bool is_one_of(std::string_view op, std::span<const std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

bool accumulates(std::string_view op) {
  static constexpr auto kOps = std::to_array<std::string_view>(
      {"Add", "AddV2", "AddN", "Sub", "Maximum", "Minimum", "ConcatV2"});
  return is_one_of(op, kOps);
}

bool scales(std::string_view op) {
  static constexpr auto kOps =
      std::to_array<std::string_view>({"Mul", "Div", "RealDiv", "FloorDiv", "FloorMod", "Pow"});
  return is_one_of(op, kOps);
}

// Inlined calls and gradients make long rows of Identity nodes, which compute nothing.
bool is_unary(const Node& node) {
  return node.inputs.size() == 1 && node.takes_tensors() && node.op != "Identity";
}

struct Link {
  Id previous = kNoId;  // The operand that has the longest row of such ops behind it.
  int row = 0;          // That row's length, with this op; 0 for an op that can be no link.
  int length = 0;       // Of the chain that ends here.
  bool is_continued = false;
  std::size_t side = 0;  // A hash of the op, and of the values at its side.
};

class ChainSearch {
 public:
  ChainSearch(const Structure& graph, Ledger& ledger)
      : graph_(graph), ledger_(ledger), last_uses_(ledger.last_uses()), links_(graph.size()) {}

  void run() {
    for (Id id = 0; id < graph_.size(); ++id) link(id);
    for (Id id = 0; id < graph_.size(); ++id) {
      if (links_[id].length >= kManyRepeats && !links_[id].is_continued) claim_chain(id);
    }
  }

 private:
  void link(Id id) {
    const Node& node = *graph_[id].node;
    const std::span<const Id> inputs = graph_.inputs(id);
    const bool assigns = graph_[id].assigns();
    if (inputs.empty() || !ledger_.is_free(id)) return;
    if (!assigns && !accumulates(node.op) && !scales(node.op) && !is_unary(node)) return;
    Link& link = links_[id];
    link.previous = assigns
                        ? inputs[0]
                        : std::ranges::max(inputs, {}, [&](Id input) { return links_[input].row; });
    link.side = absl::HashOf(node.op);
    bool side_is_fixed = true;
    for (const Id input : inputs) {
      if (input == link.previous) continue;
      link.side = absl::HashOf(link.side, graph_[input].value);
      side_is_fixed = side_is_fixed && graph_[input].is_fixed();
    }
    Link& previous = links_[link.previous];
    link.row = previous.row + 1;
    const bool is_link = assigns || side_is_fixed || repeats_its_side(id);
    const bool continues = is_link && previous.length > 0 &&
                           (assigns ? graph_[link.previous].assigns() : is_last_use(id));
    link.length = continues ? previous.length + 1 : 1;
    if (continues) previous.is_continued = true;
  }

  bool repeats_its_side(Id id) const {
    constexpr int kLongestStep = 4;
    // Horner's rule, p = p * x + c, scales by one tensor at every other link, and is no leak.
    const int reach = accumulates(graph_[id].node->op) ? kLongestStep : 1;
    Id earlier = links_[id].previous;
    for (int i = 0; i < reach && links_[earlier].row > 0; ++i) {
      // With an activation, it is a recurrent cell on a steady input.
      if (is_unary(*graph_[earlier].node)) return false;
      if (links_[earlier].side == links_[id].side) return true;
      earlier = links_[earlier].previous;
    }
    return false;
  }

  // Whether all else that is computed from the previous link came before this one.
  bool is_last_use(Id id) const {
    const std::span<const Id> consumers = graph_.consumers(links_[id].previous);
    return consumers.back() == id && std::ranges::all_of(consumers, [&](Id consumer) {
             return consumer == id || last_uses_[consumer] < id;
           });
  }

  void claim_chain(Id end) {
    std::vector<Id> chain;  // From its end.
    absl::flat_hash_map<std::string_view, std::int64_t> counts;
    std::int64_t repeats = 0;
    for (Id id = end; std::ssize(chain) < links_[end].length && ledger_.is_free(id);
         id = links_[id].previous) {
      chain.push_back(id);
      repeats = std::max(repeats, ++counts[graph_[id].node->op]);
    }
    if (repeats < kManyRepeats) return;
    const int leak = ledger_.open({pattern_of(end), repeats, chain.back(), end, end});
    // With the links go their sides, and what else was computed from them.
    graph_.flood(end, [&](Id id) {
      if (id < chain.back() || id > end || !ledger_.is_free(id)) return false;
      ledger_.claim(id, leak);
      return true;
    });
  }

  Pattern pattern_of(Id end) const {
    if (graph_[end].assigns()) return Pattern::kAssign;
    const auto is_data = [&](Id input) { return graph_[input].role == Role::kData; };
    return std::ranges::any_of(graph_.inputs(end), is_data) ? Pattern::kConstant
                                                            : Pattern::kExpression;
  }

  const Structure& graph_;
  Ledger& ledger_;
  std::vector<Id> last_uses_;
  std::vector<Link> links_;
};

}  // namespace

void claim_chains(const Structure& graph, Ledger& ledger) { ChainSearch(graph, ledger).run(); }

}  // namespace kiln::cli
