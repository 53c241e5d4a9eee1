#include "repeats.h"

#include <algorithm>
#include <utility>

#include "verdict.h"

namespace kiln::cli {
namespace {

struct Suspect {
  Series series;
  Verdict verdict;
};

// Sets the series aside in `search`, so that the next search leaves it alone.
void add_suspect(Series series, const std::optional<Verdict>& verdict, Ledger& search,
                 std::vector<Suspect>& suspects) {
  if (!verdict) return;
  for (const Piece& piece : series.pieces) {
    for (const Id id : piece.nodes) search.set_aside(id);
  }
  suspects.push_back({std::move(series), *verdict});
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

// Whether most iterations of the series' loop built little but repeats.
bool is_among_repeats(const Series& series, const std::vector<Id>& new_work) {
  const auto built_little_else = [&](const Piece& piece) {
    const Id first = piece.previous_twin + 1;
    return 4 * (new_work[piece.sink + 1] - new_work[first]) <= piece.sink + 1 - first;
  };
  const auto later = std::span(series.pieces).subspan(1);
  return 2 * std::ranges::count_if(later, built_little_else) > std::ssize(later);
}

// The leak that has the node just before or just after a piece.
int leak_beside(const Structure& graph, const Piece& piece, const Ledger& ledger) {
  const int before = ledger.leak_of(piece.nodes.front() - 1);
  const Id next = piece.nodes.back() + 1;
  return before != Ledger::kNoLeak || next == graph.size() ? before : ledger.leak_of(next);
}

void claim_suspect(const Structure& graph, const Suspect& suspect, Ledger& ledger) {
  constexpr std::int64_t kMuchLitter = 100;
  const std::vector<Piece>& pieces = suspect.series.pieces;
  const std::int64_t repeats = std::ssize(pieces);
  int leak = ledger.leak_of(pieces.back().sink);
  if (leak == Ledger::kNoLeak && suspect.verdict.is_litter) {
    leak = leak_beside(graph, pieces[1], ledger);
    if (leak == Ledger::kNoLeak && repeats < kMuchLitter) return;
  }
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
  std::vector<Suspect> suspects;
  for (Series& series : find_series(graph, search, &Vertex::form)) {
    const std::optional<Verdict> verdict = judge_copies(graph, housekeeping, series);
    add_suspect(std::move(series), verdict, search, suspects);
  }
  for (Series& series : find_series(graph, search, &Vertex::expression)) {
    // Giving a variable its initial value looks like any later assignment of a constant.
    if (series.pieces.size() > 2 && housekeeping.gives_initial_value(series.pieces[0].sink)) {
      series.pieces.erase(series.pieces.begin());
    }
    const std::optional<Verdict> verdict = judge_expressions(graph, series);
    add_suspect(std::move(series), verdict, search, suspects);
  }
  const std::vector<Id> new_work = count_new_work(graph, search);
  // The largest pieces first, so that they take in the small ones in their midst.
  std::ranges::stable_sort(suspects, std::greater(), [](const Suspect& suspect) {
    return std::pair(!suspect.verdict.is_litter, suspect.series.pieces[1].nodes.size());
  });
  for (const Suspect& suspect : suspects) {
    if (!suspect.verdict.needs_company || is_among_repeats(suspect.series, new_work)) {
      claim_suspect(graph, suspect, ledger);
    }
  }
}

}  // namespace kiln::cli
