#include "bulk_constants.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace kiln::cli {
namespace {

// Groups the free ones of `constants` by `key_of`, and claims each group that is large enough.
template <class Key>
void claim_groups(const Structure& graph, const std::vector<Id>& constants, const Key& key_of,
                  const Size& least, Ledger& ledger) {
  absl::flat_hash_map<std::size_t, std::vector<Id>> groups;
  for (const Id id : constants) {
    if (ledger.is_free(id)) groups[key_of(id)].push_back(id);
  }
  for (const Id first : constants) {
    const std::vector<Id>& group = groups[key_of(first)];
    if (group.empty() || group.front() != first) continue;
    Size size;
    for (const Id id : group) size.add(*graph[id].node);
    if (size.nodes < least.nodes || size.bytes < least.bytes) continue;
    const int leak =
        ledger.open({Pattern::kConstant, size.nodes, first, group.back(), group.back()});
    for (const Id id : group) ledger.claim(id, leak);
  }
}

}  // namespace

void claim_bulk_constants(const Structure& graph, const Housekeeping& housekeeping,
                          Ledger& ledger) {
  const auto makes_a_weight = [&](Id consumer) {
    return graph[consumer].role == Role::kFrozenWeight ||
           housekeeping.gives_initial_value(consumer);
  };
  std::vector<Id> constants;
  for (Id id = 0; id < graph.size(); ++id) {
    constexpr std::int64_t kLarge = 16 << 10;
    if (graph[id].role == Role::kData && graph[id].node->bytes >= kLarge &&
        std::ranges::none_of(graph.consumers(id), makes_a_weight)) {
      constants.push_back(id);
    }
  }
  const auto value_of = [&](Id id) { return graph[id].value; };
  claim_groups(graph, constants, value_of, {.nodes = kFewRepeats, .bytes = 8 * kMiB}, ledger);
  const auto place_of = [&](Id id) {
    return graph[graph.consumers(id).empty() ? id : graph.consumers(id).front()].form;
  };
  claim_groups(graph, constants, place_of, {.nodes = kManyRepeats, .bytes = 16 * kMiB}, ledger);
}

}  // namespace kiln::cli
