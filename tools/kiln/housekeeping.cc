#include "housekeeping.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

namespace kiln::cli {
namespace {

bool saves_or_restores(std::string_view op) {
  static constexpr auto kOps = std::to_array<std::string_view>(
      {"SaveV2", "SaveSlices", "Save", "RestoreV2", "RestoreSlice", "Restore"});
  return std::ranges::find(kOps, op) != kOps.end();
}

// The nodes that save or restore, what follows from them, and what only those need.
std::vector<bool> nodes_of_savers(const Structure& graph) {
  std::vector<bool> in_saver(graph.size());
  const auto is_in = [&](Id id) -> bool { return in_saver[id]; };
  for (Id id = 0; id < graph.size(); ++id) {
    in_saver[id] =
        saves_or_restores(graph[id].node->op) || std::ranges::any_of(graph.inputs(id), is_in);
  }
  for (Id id = graph.size() - 1; id >= 0; --id) {
    const std::span<const Id> consumers = graph.consumers(id);
    if (graph[id].role != Role::kVariable && !consumers.empty() &&
        std::ranges::all_of(consumers, is_in)) {
      in_saver[id] = true;
    }
  }
  return in_saver;
}

std::vector<bool> first_assignments(const Structure& graph) {
  std::vector<bool> is_first(graph.size());
  for (Id id = 0; id < graph.size(); ++id) {
    if (graph[id].role != Role::kVariable) continue;
    const std::span<const Id> consumers = graph.consumers(id);
    const auto first = std::ranges::find_if(consumers, [&](Id consumer) {
      return graph[consumer].assigns() && graph.inputs(consumer)[0] == id;
    });
    if (first == consumers.end()) continue;
    const std::string_view op = graph[*first].node->op;
    is_first[*first] = op == "Assign" || op == "AssignVariableOp";
  }
  return is_first;
}

bool fills_a_table(std::string_view op) {
  return op.starts_with("InitializeTable") || op.starts_with("LookupTableImport");
}

}  // namespace

Housekeeping::Housekeeping(const Structure& graph, Ledger& ledger)
    : graph_(graph),
      readied_at_(graph.size(), kNoId),
      own_savers_(graph.size(), kNoId),
      gives_initial_value_(first_assignments(graph)) {
  find_savers(ledger);
  find_initializers_and_merges(ledger);
  for (const Pattern pattern : {Pattern::kSaver, Pattern::kInitializer, Pattern::kSummary}) {
    claim_repeated(pattern, ledger);
  }
  note_readied_variables();
}

void Housekeeping::find_savers(Ledger& ledger) {
  const std::vector<bool> in_saver = nodes_of_savers(graph_);
  for (Id head = 0; head < graph_.size(); ++head) {
    if (!ledger.is_free(head) || !saves_or_restores(graph_[head].node->op)) continue;
    Chore saver = {.head = head};
    graph_.flood(head, [&](Id id) {
      if (graph_[id].role == Role::kVariable) saver.subjects.push_back(id);
      if (!in_saver[id] || !ledger.is_free(id)) return false;
      ledger.set_aside(id);
      saver.nodes.push_back(id);
      return true;
    });
    std::ranges::sort(saver.subjects);
    saver.subjects.erase(std::ranges::unique(saver.subjects).begin(), saver.subjects.end());
    chores_.push_back(std::move(saver));
  }
}

void Housekeeping::find_initializers_and_merges(Ledger& ledger) {
  absl::flat_hash_set<Id> groups;
  const auto initializes = [&](Id id) {
    return gives_initial_value_[id] || fills_a_table(graph_[id].node->op) || groups.contains(id);
  };
  // A group that has no variables to initialize is empty.
  const auto fits_a_group = [&](Id id) {
    return initializes(id) || (graph_[id].node->op == "NoOp" && graph_.inputs(id).empty());
  };
  for (Id id = 0; id < graph_.size(); ++id) {
    const std::string_view op = graph_[id].node->op;
    const std::span<const Id> inputs = graph_.inputs(id);
    const bool is_group = op == "NoOp" && std::ranges::any_of(inputs, initializes) &&
                          std::ranges::all_of(inputs, fits_a_group);
    if (is_group) groups.insert(id);
    if (inputs.empty() || (!is_group && op != "MergeSummary")) continue;
    Chore chore = {is_group ? Pattern::kInitializer : Pattern::kSummary, id, {id}};
    for (const Id input : inputs) {
      chore.subjects.push_back(gives_initial_value_[input] ? graph_.inputs(input)[0] : input);
    }
    ledger.set_aside(id);
    chores_.push_back(std::move(chore));
  }
}

void Housekeeping::claim_repeated(Pattern pattern, Ledger& ledger) const {
  absl::flat_hash_map<Id, std::int64_t> times_served;
  for (const Chore& chore : chores_) {
    if (chore.pattern != pattern) continue;
    for (const Id subject : chore.subjects) ++times_served[subject];
  }
  const auto is_overserved = [&](Id subject) { return times_served[subject] >= kManyRepeats; };
  std::vector<const Chore*> leaked;
  for (const Chore& chore : chores_) {
    if (chore.pattern == pattern && std::ranges::any_of(chore.subjects, is_overserved)) {
      leaked.push_back(&chore);
    }
  }
  if (std::ssize(leaked) < kManyRepeats) return;
  const Id last = leaked.back()->head;
  const int leak = ledger.open({pattern, std::ssize(leaked), leaked.front()->head, last, last});
  for (const Chore* chore : leaked) {
    for (const Id id : chore->nodes) ledger.claim(id, leak);
  }
}

void Housekeeping::note_readied_variables() {
  const auto has_own_saver = [&](Id variable) { return own_savers_[variable] != kNoId; };
  for (const Chore& chore : chores_) {
    const bool is_own_saver =
        chore.pattern == Pattern::kSaver && std::ranges::none_of(chore.subjects, has_own_saver);
    for (const Id subject : chore.subjects) {
      Id& at = readied_at_[subject];
      at = at == kNoId ? chore.head : std::min(at, chore.head);
      if (is_own_saver) own_savers_[subject] = chore.head;
    }
  }
}

void Housekeeping::claim_for_leaked_variables(Ledger& ledger) const {
  for (const Chore& chore : chores_) {
    if (chore.subjects.empty()) continue;
    const int leak = ledger.leak_of(chore.subjects.front());
    const auto is_in_leak = [&](Id subject) { return ledger.leak_of(subject) == leak; };
    if (leak == Ledger::kNoLeak || !std::ranges::all_of(chore.subjects, is_in_leak)) continue;
    for (const Id id : chore.nodes) ledger.claim(id, leak);
  }
}

}  // namespace kiln::cli
