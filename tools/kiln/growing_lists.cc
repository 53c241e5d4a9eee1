#include "growing_lists.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

namespace kiln::cli {
namespace {

// The items that a node joins; none if it is no join.
std::span<const Id> items_joined_by(const Structure& graph, Id id) {
  const std::string_view op = graph[id].node->op;
  const std::span<const Id> inputs = graph.inputs(id);
  if (op == "ConcatV2" && !inputs.empty()) return inputs.first(inputs.size() - 1);
  return op == "Pack" || op == "AddN" ? inputs : std::span<const Id>();
}

// Whether `later` takes the items of `earlier`, and then the same expression again. The steps of an
// unrolled RNN are each another expression.
bool extends_join(const Structure& graph, Id later, Id earlier) {
  const std::span<const Id> before = items_joined_by(graph, earlier);
  const std::span<const Id> after = items_joined_by(graph, later);
  return after.size() > before.size() &&
         graph[after.back()].expression == graph[before.back()].expression &&
         std::ranges::equal(before, after.first(before.size()));
}

void claim_joins(const Structure& graph, const std::vector<Id>& joins,
                 const std::vector<Id>& last_uses, Ledger& ledger) {
  const std::span<const Id> items = items_joined_by(graph, joins.back());
  const Pattern pattern =
      graph[items.back()].is_constant() ? Pattern::kConstant : Pattern::kExpression;
  const int leak =
      ledger.open({pattern, std::ssize(joins), joins.front(), joins.back(), joins.back()});
  Id first = joins.front();
  for (const Id join : joins) {
    graph.flood(join, [&](Id id) {
      if (id < first || id > last_uses[join] || !ledger.is_free(id)) return false;
      ledger.claim(id, leak);
      return true;
    });
    first = join;
  }
}

}  // namespace

void claim_growing_lists(const Structure& graph, Ledger& ledger) {
  const std::vector<Id> last_uses = ledger.last_uses();
  std::vector<std::vector<Id>> lists;  // The joins of each.
  absl::flat_hash_map<std::pair<std::string_view, Id>, std::size_t>
      list_of;  // By op and first item.
  for (Id id = 0; id < graph.size(); ++id) {
    const std::span<const Id> items = items_joined_by(graph, id);
    if (items.empty() || !ledger.is_free(id)) continue;
    const auto [entry, is_new] = list_of.try_emplace({graph[id].node->op, items[0]}, lists.size());
    if (is_new) {
      lists.push_back({id});
      continue;
    }
    std::vector<Id>& joins = lists[entry->second];
    if (last_uses[joins.back()] < id && extends_join(graph, id, joins.back())) {
      joins.push_back(id);
    } else if (std::ssize(joins) < kManyRepeats) {
      joins = {id};
    }
  }
  for (const std::vector<Id>& joins : lists) {
    if (std::ssize(joins) >= kManyRepeats) claim_joins(graph, joins, last_uses, ledger);
  }
}

}  // namespace kiln::cli
