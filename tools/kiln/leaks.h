// Finds what a program added to its graph again and again between runs, from the graph's structure
// and its bytes. Five searches take turns, and each leaves alone the nodes that those before took:
//
//     housekeeping.h     savers, initializers and merged summaries
//     chains.h           x = x + 1
//     growing_lists.h    stack(history), with one more item each time
//     repeats.h          an expression, a gradient or a whole model that is built many times
//     bulk_constants.h   megabytes of constants, whatever uses them
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "bloat.h"
#include "kiln/io/import.h"

namespace kiln::cli {

enum class Pattern : std::uint8_t {
  kExpression,
  kConstant,
  kAssign,
  kImport,
  kModel,
  kGradient,
  kSaver,
  kInitializer,
  kSummary,
};

struct PatternText {
  std::string_view word;
  std::string_view cause;
  std::string_view cure;
};

PatternText text_of(Pattern pattern);

struct Leak {
  Pattern pattern = Pattern::kExpression;
  std::int64_t repeats = 0;
  const Node* example = nullptr;  // A node of a late repeat.
  Size size{};                    // Of all the repeats, the first too.
  std::vector<NamedSize> ops{};   // In the order of sort_by_nodes().
};

struct Leaks {
  std::vector<Leak> list;       // The most bytes first.
  std::vector<bool> is_leaked;  // By a node's position.
};

// Takes time in proportion to n log n for n nodes, and reads each constant once.
Leaks find_leaks(const Nodes& nodes, ModelKind kind);

}  // namespace kiln::cli
