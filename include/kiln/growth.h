/// \file
/// Which lines of a program make a graph grow.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace kiln {

/// What one line of the program added to a graph.
struct GrowthSite {
  std::string file;       ///< The path as the compiler saw it.
  int line = 0;           ///< The line in that file.
  std::size_t nodes = 0;  ///< The nodes that it added.
  std::size_t bytes = 0;  ///< Their memory, with the constants that they hold.
  std::string ops;        ///< The line's most frequent ops, such as "Const, Sum".
};

/// What a graph gained since a mark. See Graph::growth_since().
struct GrowthReport {
  std::size_t nodes = 0;          ///< All nodes added.
  std::size_t bytes = 0;          ///< Their memory.
  std::vector<GrowthSite> sites;  ///< The same by line, the most bytes first.
};

/// Prints the totals and a table of the lines.
std::ostream& operator<<(std::ostream& out, const GrowthReport& report);

/// The most that a graph may hold. Zero means no limit.
struct GraphBudget {
  std::size_t nodes = 0;  ///< A limit on Graph::node_count().
  std::size_t bytes = 0;  ///< A limit on Graph::bytes().
};

}  // namespace kiln

#pragma GCC visibility pop
