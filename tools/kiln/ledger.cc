#include "ledger.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace kiln::cli {

Ledger::Ledger(const Structure& graph)
    : graph_(graph), leak_of_(graph.size(), kNoLeak), is_aside_(graph.size()) {}

int Ledger::open(const Entry& entry) {
  const auto pattern = static_cast<std::size_t>(entry.pattern);
  latest_.resize(std::max(latest_.size(), pattern + 1), kNoLeak);
  int& latest = latest_[pattern];
  if (latest == kNoLeak || std::abs(entries_[latest].repeats - entry.repeats) > 1 ||
      entries_[latest].last < entry.first || entry.last < entries_[latest].first) {
    latest = static_cast<int>(entries_.size());
    entries_.push_back(entry);
  }
  entries_[latest].repeats = std::max(entries_[latest].repeats, entry.repeats);
  return latest;
}

void Ledger::claim(Id id, int leak) {
  if (leak_of_[id] == kNoLeak) leak_of_[id] = leak;
  set_aside(id);
}

std::vector<Id> Ledger::last_uses() const {
  std::vector<Id> last(graph_.size());
  for (Id id = graph_.size() - 1; id >= 0; --id) {
    last[id] = id;
    if (!is_free(id)) continue;
    for (const Id consumer : graph_.consumers(id)) {
      if (is_free(consumer)) last[id] = std::max(last[id], last[consumer]);
    }
  }
  return last;
}

Leaks Ledger::close() const {
  Leaks leaks;
  for (const Entry& entry : entries_) {
    leaks.list.push_back({entry.pattern, entry.repeats, graph_[entry.example].node});
  }
  if (graph_.size() > 0) leaks.is_leaked.resize(graph_[graph_.size() - 1].node->position + 1);
  absl::flat_hash_map<std::pair<int, std::string_view>, Size> ops;
  for (Id id = 0; id < graph_.size(); ++id) {
    if (leak_of_[id] == kNoLeak) continue;
    const Node& node = *graph_[id].node;
    leaks.is_leaked[node.position] = true;
    leaks.list[leak_of_[id]].size.add(node);
    ops[{leak_of_[id], node.op}].add(node);
  }
  for (const auto& [key, size] : ops) {
    leaks.list[key.first].ops.push_back({std::string(key.second), size});
  }
  std::erase_if(leaks.list, [](const Leak& leak) { return leak.size.nodes == 0; });
  for (Leak& leak : leaks.list) sort_by_nodes(leak.ops);
  std::ranges::sort(leaks.list, [](const Leak& a, const Leak& b) {
    return std::tie(b.size.bytes, a.example->position) <
           std::tie(a.size.bytes, b.example->position);
  });
  return leaks;
}

}  // namespace kiln::cli
