#include "repeats.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <utility>

#include "verdict.h"

namespace kiln::cli {
namespace {

struct Suspect {
  Series series;
  Verdict verdict;
};

// Equal for nodes of one op, whose inputs are of the same ops.
std::size_t ending_of(const Structure& graph, Id id) {
  std::size_t hash = absl::HashOf(graph[id].node->op);
  for (const Id input : graph.inputs(id)) hash = absl::HashOf(hash, graph[input].node->op);
  return hash;
}

// Sets each suspect aside in `search`, so that the next round leaves it alone.
std::vector<Suspect> find_suspects(const Structure& graph, const Housekeeping& housekeeping,
                                   Ledger& search) {
  std::vector<Suspect> suspects;
  const auto search_by = [&](const Likeness& likeness, const auto& judge) {
    for (Series& series : find_series(graph, search, likeness)) {
      const std::optional<Verdict> verdict = judge(series);
      if (!verdict) continue;
      for (const Piece& piece : series.pieces) {
        for (const Id id : piece.nodes) search.set_aside(id);
      }
      suspects.push_back({std::move(series), *verdict});
    }
  };
  const auto as_copies = [&](const Series& series) {
    return judge_copies(graph, housekeeping, series);
  };
  const auto as_expressions = [&](Series& series) {
    // Giving a variable its initial value looks like any later assignment of a constant.
    if (series.pieces.size() > 2 && housekeeping.gives_initial_value(series.pieces[0].sink)) {
      series.pieces.erase(series.pieces.begin());
    }
    return judge_expressions(graph, series);
  };
  const auto as_unrollings = [&](const Series& series) { return judge_unrollings(graph, series); };
  search_by([&](Id id) { return graph[id].form; }, as_copies);
  // An iteration may have an inner loop over classes, whose sinks only their indices tell apart.
  search_by([&](Id id) { return graph[id].indexed; }, as_expressions);
  search_by([&](Id id) { return graph[id].expression; }, as_expressions);
  search_by([&](Id id) { return ending_of(graph, id); }, as_unrollings);
  return suspects;
}

// For each node, how many before it are new work: no part of a chore, a leak or a suspect.
std::vector<Id> count_new_work(const Structure& graph, const Ledger& search) {
  std::vector<Id> counts = {0};
  for (Id id = 0; id < graph.size(); ++id) {
    const bool is_lone = graph.inputs(id).empty() && graph.consumers(id).empty();
    counts.push_back(counts.back() + (search.is_free(id) && !is_lone ? 1 : 0));
  }
  return counts;
}

// Whether the series' loop built little but repeats: on the whole, or for many iterations in a row.
bool is_among_repeats(const Suspect& suspect, const std::vector<Id>& new_work) {
  const auto built_little_else = [&](Id after, Id last) {
    return last - after >= 4 * std::int64_t{new_work[last + 1] - new_work[after + 1]};
  };
  const std::vector<Piece>& pieces = suspect.series.pieces;
  std::int64_t row = 1;
  for (std::size_t i = 1; i < pieces.size(); ++i) {
    row = built_little_else(pieces[i - 1].sink, pieces[i].sink) ? row + 1 : 1;
    if (row == (suspect.verdict.is_litter ? 2 * kManyRepeats : kManyRepeats)) return true;
  }
  return !suspect.verdict.is_litter && built_little_else(pieces.front().sink, pieces.back().sink);
}

// The leak that has the node just before or just after a piece.
int leak_beside(const Structure& graph, const Piece& piece, const Ledger& ledger) {
  const int before = ledger.leak_of(piece.nodes.front() - 1);
  const Id next = piece.nodes.back() + 1;
  return before != Ledger::kNoLeak || next == graph.size() ? before : ledger.leak_of(next);
}

void claim_suspect(const Structure& graph, const Suspect& suspect, Ledger& ledger) {
  const std::vector<Piece>& pieces = suspect.series.pieces;
  const std::int64_t repeats = std::ssize(pieces);
  int leak = ledger.leak_of(pieces.back().sink);
  if (leak == Ledger::kNoLeak && suspect.verdict.is_litter)
    leak = leak_beside(graph, pieces[1], ledger);
  const bool is_new = leak == Ledger::kNoLeak;
  if (is_new) {
    leak = ledger.open({suspect.verdict.pattern, repeats, pieces.front().sink, pieces.back().sink,
                        pieces.back().nodes.back()});
  }
  for (const Piece& piece : pieces) {
    for (const Id id : piece.nodes) ledger.claim(id, leak);
    if (!is_new || piece.previous_twin == kNoId) continue;
    // A model or a gradient has loose parts in its midst, such as a step counter.
    for (Id id = piece.nodes.front(); id < piece.nodes.back(); ++id) ledger.claim(id, leak);
  }
}

}  // namespace

void claim_repeats(const Structure& graph, const Housekeeping& housekeeping, Ledger& ledger) {
  Ledger search = ledger;
  std::vector<Suspect> suspects = find_suspects(graph, housekeeping, search);
  const std::vector<Id> new_work = count_new_work(graph, search);
  // The largest pieces first, so that they take in the small ones in their midst.
  std::ranges::stable_sort(suspects, std::greater(), [](const Suspect& suspect) {
    return std::pair(!suspect.verdict.is_litter, suspect.series.pieces[1].nodes.size());
  });
  for (const Suspect& suspect : suspects) {
    if (!suspect.verdict.needs_company || is_among_repeats(suspect, new_work)) {
      claim_suspect(graph, suspect, ledger);
    }
  }
}

}  // namespace kiln::cli
