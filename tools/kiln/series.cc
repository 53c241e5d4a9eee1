#include "series.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace kiln::cli {
namespace {

// The greatest of any range of values, from a segment tree.
class RangeMaximum {
 public:
  explicit RangeMaximum(const std::vector<Id>& values) : tree_(2 * values.size()) {
    std::ranges::copy(values, tree_.begin() + std::ssize(values));
    for (auto i = std::ssize(values) - 1; i > 0; --i)
      tree_[i] = std::max(tree_[2 * i], tree_[(2 * i) + 1]);
  }

  Id between(Id first, Id last) const {
    Id most = kNoId;
    const std::size_t leaves = tree_.size() / 2;
    for (std::size_t low = leaves + first, end = leaves + last + 1; low < end; low /= 2, end /= 2) {
      if (low % 2 == 1) most = std::max(most, tree_[low++]);
      if (end % 2 == 1) most = std::max(most, tree_[--end]);
    }
    return most;
  }

 private:
  std::vector<Id> tree_;
};

// A sink whose piece lies after `previous_twin`, and ends by `limit`.
struct Seed {
  Id previous_twin = kNoId;
  Id sink = kNoId;
  Id limit = kNoId;

  Id gap() const { return sink - previous_twin; }
};

// The seeds among one set of twins.
struct Seeds {
  Id usual_gap = 0;
  std::vector<Seed> list{};
};

class SeriesSearch {
 public:
  SeriesSearch(const Structure& graph, const Ledger& ledger)
      : graph_(graph), ledger_(ledger), last_uses_(ledger.last_uses()), is_cut_(graph.size()) {}

  std::vector<Series> run(const Likeness& likeness) {
    std::vector<Series> all;
    for (const Seeds& seeds : find_seeds(likeness)) {
      absl::flat_hash_map<std::vector<Id>, std::size_t> by_anchors;
      for (const Seed& seed : seeds.list) {
        if (is_cut_[seed.sink]) continue;
        Piece piece = cut_piece(seed);
        const auto [entry, is_new] = by_anchors.try_emplace(anchors_of(piece), all.size());
        if (is_new) all.push_back({.anchors = entry->first});
        all[entry->second].pieces.push_back(std::move(piece));
      }
    }
    std::erase_if(all, [](const Series& series) { return series.pieces.size() < 2; });
    for (Series& series : all) add_first_piece(series);
    std::ranges::sort(all, {}, [](const Series& series) { return series.pieces[0].sink; });
    return all;
  }

 private:
  // Those of inner loops come first, so that an outer loop's piece does not swallow them.
  std::vector<Seeds> find_seeds(const Likeness& likeness) const {
    std::vector<std::pair<std::size_t, Id>> sinks;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (ledger_.is_free(id) && last_uses_[id] == id) sinks.emplace_back(likeness(id), id);
    }
    std::ranges::sort(sinks);
    const RangeMaximum last_use(last_uses_);
    std::vector<Seeds> all;
    std::vector<Id> twins;
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      twins.push_back(sinks[i].second);
      if (i + 1 < sinks.size() && sinks[i + 1].first == sinks[i].first) continue;
      if (Seeds seeds = seeds_among(twins, last_use); !seeds.list.empty()) {
        all.push_back(std::move(seeds));
      }
      twins.clear();
    }
    std::ranges::sort(
        all, {}, [](const Seeds& seeds) { return std::pair(seeds.usual_gap, seeds.list[0].sink); });
    return all;
  }

  Seeds seeds_among(const std::vector<Id>& twins, const RangeMaximum& last_use) const {
    Seeds seeds;
    std::vector<Id> gaps;
    for (std::size_t i = 1; i < twins.size(); ++i) {
      Seed seed = {twins[i - 1], twins[i], i + 1 < twins.size() ? twins[i + 1] : graph_.size()};
      // The rest of this iteration is no longer than a whole one.
      seed.limit = seed.sink + std::min(seed.limit - seed.sink, seed.gap());
      if (last_use.between(seed.previous_twin + 1, seed.sink) > seed.limit) continue;
      seeds.list.push_back(seed);
      gaps.push_back(seed.gap());
    }
    if (gaps.size() < 2) return {};
    const auto middle = gaps.begin() + (std::ssize(gaps) / 2);
    std::ranges::nth_element(gaps, middle);
    seeds.usual_gap = *middle;
    return seeds;
  }

  Piece cut_piece(const Seed& seed) {
    Piece piece = {seed.sink, seed.previous_twin};
    graph_.flood(seed.sink, [&](Id id) {
      if (id <= seed.previous_twin || last_uses_[id] > seed.limit || !is_uncut(id)) return false;
      is_cut_[id] = true;
      piece.nodes.push_back(id);
      return true;
    });
    std::ranges::sort(piece.nodes);
    return piece;
  }

  std::vector<Id> anchors_of(const Piece& piece) const {
    std::vector<Id> anchors;
    for (const Id id : piece.nodes) {
      for (const Id input : graph_.inputs(id)) {
        // What was built in the piece's midst is in it, or else in a chore or an inner loop's
        // piece.
        const bool is_inside = input >= piece.nodes.front() && !is_uncut(input);
        if (!is_inside && !std::ranges::binary_search(piece.nodes, input)) anchors.push_back(input);
      }
    }
    std::ranges::sort(anchors);
    anchors.erase(std::ranges::unique(anchors).begin(), anchors.end());
    return anchors;
  }

  // The first iteration has no twin before it to mark its start, so the anchors bound it. If it
  // turns out much larger than the second, it is part of something else.
  void add_first_piece(Series& series) {
    const Piece& second = series.pieces.front();
    const std::size_t most = 2 * second.nodes.size();
    absl::flat_hash_set<Id> found;
    graph_.flood(second.previous_twin, [&](Id id) {
      // Many series may stray into one node that has many edges, and each would walk them all.
      constexpr std::size_t kManyEdges = 1000;
      if (graph_.inputs(id).size() + graph_.consumers(id).size() > most + kManyEdges) return false;
      return found.size() <= most && id < second.nodes.front() && is_uncut(id) &&
             !std::ranges::binary_search(series.anchors, id) && found.insert(id).second;
    });
    if (found.empty() || found.size() > most) return;
    Piece first = {.sink = second.previous_twin, .nodes = {found.begin(), found.end()}};
    std::ranges::sort(first.nodes);
    if (anchors_of(first) != series.anchors) return;
    for (const Id id : first.nodes) is_cut_[id] = true;
    series.pieces.insert(series.pieces.begin(), std::move(first));
  }

  bool is_uncut(Id id) const { return ledger_.is_free(id) && !is_cut_[id]; }

  const Structure& graph_;
  const Ledger& ledger_;
  std::vector<Id> last_uses_;
  std::vector<bool> is_cut_;
};

}  // namespace

std::vector<Series> find_series(const Structure& graph, const Ledger& ledger,
                                const Likeness& likeness) {
  return SeriesSearch(graph, ledger).run(likeness);
}

}  // namespace kiln::cli
