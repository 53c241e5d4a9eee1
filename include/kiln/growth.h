/// \file
/// Which lines of a program make a graph grow.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace kiln {

/// A call in the program that led to a line. It has a file and a line if that code was compiled
/// with `-g`, and else only what its executable or shared library says.
struct Caller {
  std::string file;        ///< The path in the debug information; empty if there is none.
  int line = 0;            ///< The line of the call; 0 if unknown.
  std::string function;    ///< The function that made the call; empty if unknown.
  std::string module;      ///< The path of the executable or the shared library.
  std::size_t offset = 0;  ///< The call's address in that file, as `addr2line` takes it.

  /// "train.cc:41 in main" or, without debug information, "main (train+0x1a2b)".
  std::string to_string() const;
};

/// What a line added when it was reached through one chain of calls.
struct CallPath {
  /// The line's own call into Kiln. Without debug information, its function may be one that the
  /// line was inlined into. Both this and `callers` are empty for another language, such as Python.
  Caller call;
  /// The calls that led there, the innermost first, without Kiln's and the standard library's.
  std::vector<Caller> callers;
  std::size_t nodes = 0;  ///< The nodes that were added this way.
  std::size_t bytes = 0;  ///< Their memory.
};

/// What one line of the program added to a graph.
struct GrowthSite {
  std::string file;       ///< The path as the compiler saw it.
  int line = 0;           ///< The line in that file.
  std::size_t nodes = 0;  ///< The nodes that it added.
  std::size_t bytes = 0;  ///< Their memory, with the constants that they hold.
  std::string ops;        ///< The line's most frequent ops, such as "Const, Sum".
  /// The same by the calls that led to the line, the most bytes first.
  std::vector<CallPath> paths{};
};

/// What a graph gained since a mark. See Graph::growth_since().
struct GrowthReport {
  std::size_t nodes = 0;          ///< All nodes added.
  std::size_t bytes = 0;          ///< Their memory.
  std::vector<GrowthSite> sites;  ///< The same by line, the most bytes first.
};

/// Prints the totals and a table of the lines, each with its callers.
std::ostream& operator<<(std::ostream& out, const GrowthReport& report);

/// The most that a graph may hold. Zero means no limit.
struct GraphBudget {
  std::size_t nodes = 0;  ///< A limit on Graph::node_count().
  std::size_t bytes = 0;  ///< A limit on Graph::bytes().
};

}  // namespace kiln

#pragma GCC visibility pop
