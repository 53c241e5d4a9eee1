#include "io/tensorflow/import/nodes/sort_nodes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>

#include "io/files/file.h"
#include "runtime/base/flat_table.h"

namespace kiln::io {
namespace {

using Places = absl::flat_hash_map<std::string_view, int>;

Places places_by_name(const NodeDefs& nodes) {
  auto places = table_with_room_for<Places>(nodes.size());
  for (int i = 0; i < nodes.size(); ++i) {
    const tf::NodeDef& node = nodes[i];
    require_intact(!node.name().empty() && !node.op().empty(), "node number ", i + 1,
                   " lacks a name or an op");
    if (!places.emplace(node.name(), i).second) fail("two nodes are named ", quote(node.name()));
  }
  return places;
}

bool is_back_edge(const tf::NodeDef& from, const tf::NodeDef& to) {
  return (to.op() == "Merge" || to.op() == "RefMerge") &&
         (from.op() == "NextIteration" || from.op() == "RefNextIteration");
}

InputRef resolve(std::string_view input, const tf::NodeDef& consumer, const NodeDefs& nodes,
                 const Places& places, const Bindings& bindings) {
  const TensorName name = TensorName::parse(input);
  InputRef ref{.index = name.index};
  if (!bindings.empty()) {
    if (const auto bound = bindings.find(name.to_string()); bound != bindings.end()) {
      ref.bound = bound->second;
      return ref;
    }
  }
  const auto place = places.find(name.node);
  if (place == places.end()) {
    fail(describe(consumer), " has the input ", quote(input), ", but the file has no such node");
  }
  ref.node = place->second;
  ref.back_edge = !ref.is_control() && is_back_edge(nodes[ref.node], consumer);
  return ref;
}

struct Visit {
  int node = 0;
  std::size_t next_input = 0;
};

// Each node on `path` consumes the next, and the last consumes `start`.
[[noreturn]] void throw_cycle(const NodeDefs& nodes, const std::vector<Visit>& path, int start) {
  constexpr std::size_t kMostShown = 8;
  std::string text = quote(nodes[start].name());
  std::size_t shown = 0;
  for (auto visit = path.rbegin(); visit->node != start; ++visit) {
    if (++shown > kMostShown) {
      text += " -> ...";
      break;
    }
    text += cat(" -> ", quote(nodes[visit->node].name()));
  }
  fail("the graph has a cycle: ", text, " -> ", quote(nodes[start].name()));
}

}  // namespace

// Depth first, starting from each node in the file's order.
std::vector<int> order_nodes(const NodeDefs& nodes, const std::vector<InputRefs>& inputs) {
  enum class State : std::uint8_t { kNew, kOnPath, kDone };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<Visit> path;
  const auto enter = [&](int node) {
    if (states[node] == State::kOnPath) throw_cycle(nodes, path, node);
    if (states[node] == State::kDone) return;
    states[node] = State::kOnPath;
    path.push_back({.node = node});
  };
  std::vector<int> order;
  order.reserve(nodes.size());
  for (int root = 0; root < nodes.size(); ++root) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_input == inputs[visit.node].size()) {
        states[visit.node] = State::kDone;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const InputRef& input = inputs[visit.node][visit.next_input++];
      if (input.node != InputRef::kBound && !input.back_edge) enter(input.node);
    }
  }
  return order;
}

SortedNodes sort_nodes(const NodeDefs& nodes, const Bindings& bindings) {
  const Places places = places_by_name(nodes);
  SortedNodes sorted;
  sorted.inputs.resize(nodes.size());
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& input : nodes[i].input()) {
      sorted.inputs[i].push_back(resolve(input, nodes[i], nodes, places, bindings));
    }
  }
  sorted.order = order_nodes(nodes, sorted.inputs);
  return sorted;
}

}  // namespace kiln::io
