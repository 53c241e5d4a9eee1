// Cuts out of a graph the pieces that a loop may have left in it.
//
// What a loop builds and runs ends in "sinks", nodes that nothing consumes, and each iteration's
// sinks are "twins" of the last one's. Nothing that is built between two twins is used after the
// next. That sets a leak apart from an unrolled loop, whose steps feed later steps or one cost.
//
// A "piece" is a sink with all that is connected to it and was built since its last twin. The older
// nodes that it takes are its "anchors". Pieces from twins on the same anchors are a "series":
//
//     logits   [1, ArgMax]   [1, ArgMax]   [1, ArgMax]       three pieces, anchored on logits
//
// A loop over layers or variables makes twins too, but each has other anchors.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "ledger.h"

namespace kiln::cli {

struct Piece {
  Id sink = kNoId;
  Id previous_twin =
      kNoId;                // kNoId for the first of a series, if it had to be found from the next.
  std::vector<Id> nodes{};  // Sorted.
};

struct Series {
  std::vector<Piece> pieces{};  // At least two, in the order they were built.
  std::vector<Id> anchors{};    // Sorted.
};

// A hash that is equal for twins.
using Likeness = std::function<std::size_t(Id sink)>;

// Only free nodes count. The series come in the order they were begun.
std::vector<Series> find_series(const Structure& graph, const Ledger& ledger,
                                const Likeness& likeness);

}  // namespace kiln::cli
