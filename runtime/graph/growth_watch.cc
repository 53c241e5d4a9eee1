#include "runtime/graph/growth_watch.h"

#include <algorithm>

#include "runtime/graph/advice.h"
#include "runtime/graph/callers.h"

namespace kiln {
namespace {

constexpr std::size_t kLeakingPathsPrinted = 5;

}  // namespace

void GrowthWatch::History::add(const History& other) {
  runs.insert(other.runs.begin(), other.runs.end());
  tally.add(other.tally);
  intent = std::max(intent, other.intent);
}

GrowthWatch::OriginHistories GrowthWatch::by_origin(const std::vector<const Node*>& nodes) {
  OriginHistories histories;
  HashMap<const Origin*, std::size_t> places;
  for (const Node* node : nodes) {
    const auto [place, is_new] = places.try_emplace(node->origin, histories.size());
    if (is_new) histories.emplace_back(node->origin, History());
    History& history = histories[place->second].second;
    history.tally.add(*node);
    history.intent = std::max(history.intent, intent_of(*node));
  }
  return histories;
}

std::vector<std::string> GrowthWatch::note_run(const std::vector<const Node*>& added,
                                               bool in_scratch) {
  if (added.empty()) return {};
  nodes_seen_ += added.size();
  ++runs_;
  std::vector<std::pair<Location, Line*>> suspects;
  for (auto& [origin, history] : by_origin(added)) {
    const Location where = origin->location;
    Line& line = lines_[{where.file, where.line}];
    if (line.warned) continue;
    if (std::exchange(line.last_run, runs_) != runs_ && ++line.growths >= kGrowthsBeforeWarning) {
      suspects.emplace_back(where, &line);
    }
    history.runs = {runs_};
    line.unsorted.emplace_back(*origin, std::move(history));
  }

  std::vector<std::pair<std::size_t, std::string>> due;  // With their bytes.
  for (const auto& [where, line] : suspects) {
    const std::vector<const PathHistory*> leaks = find_leaks(*line);
    if (leaks.empty()) continue;
    due.emplace_back(leaks.front()->history.tally.bytes, warning_for(where, leaks, in_scratch));
    *line = Line();
    line->warned = true;
  }
  std::ranges::stable_sort(due, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<std::string> warnings;
  warnings.reserve(due.size());
  for (auto& [bytes, warning] : due) warnings.push_back(std::move(warning));
  return warnings;
}

std::vector<const GrowthWatch::PathHistory*> GrowthWatch::find_leaks(Line& line) {
  const auto unsorted = std::exchange(line.unsorted, {});
  std::vector<const Origin*> origins;
  origins.reserve(unsorted.size());
  for (const auto& [origin, history] : unsorted) origins.push_back(&origin);
  const std::vector<CallPath> paths = paths_of(origins);
  std::vector<const PathHistory*> leaks;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    PathHistory& known =
        line.paths.try_emplace(key_of(paths[i]), PathHistory{paths[i], {}}).first->second;
    known.history.add(unsorted[i].second);
    if (known.history.runs.size() >= kGrowthsBeforeWarning &&
        std::ranges::find(leaks, &known) == leaks.end()) {
      leaks.push_back(&known);
    }
  }
  std::ranges::stable_sort(leaks, std::greater(),
                           [](const PathHistory* leak) { return leak->history.tally.bytes; });
  return leaks;
}

std::string GrowthWatch::warning_for(Location where, const std::vector<const PathHistory*>& leaks,
                                     bool in_scratch) {
  History all;
  for (const PathHistory* leak : leaks) all.add(leak->history);
  const std::size_t times = all.runs.size();
  std::string text =
      cat("The ", in_scratch ? "Scratch" : "graph", " keeps growing between runs.\n  ",
          where.to_string(), " adds ", count_nodes(all.tally.nodes / times), " (",
          all.tally.most_frequent_ops(), "; ", format_bytes(all.tally.bytes / times),
          ") each time, ", times, " times so far");
  for (std::size_t i = 0; i < std::min(leaks.size(), kLeakingPathsPrinted); ++i) {
    const std::string callers = describe_callers(leaks[i]->path, "    ");
    if (!callers.empty()) text += "\n    " + callers;
  }
  if (leaks.size() > kLeakingPathsPrinted) {
    text += cat("\n    and from ", leaks.size() - kLeakingPathsPrinted, " more");
  }
  if (in_scratch) {
    text += "\n  Make the Scratch inside the loop, so that it ends with each iteration.";
  } else if (!is_native(where)) {
    text += cure_for(all.intent, where, "before the loop");
    text += "\n  Finalizing the graph makes this an error.";
  } else {
    text += cure_for(all.intent, where, "before the loop");
    if (all.intent == Intent::kExpression)
      text.insert(text.size() - 1, "; or build it in a kiln::Scratch");
    text += "\n  Graph::finalize() makes this an error.";
  }
  const std::string remedy = how_to_get_lines(leaks.front()->path);
  return remedy.empty() ? text : cat(text, "\n  ", remedy);
}

}  // namespace kiln
