/// \file
/// A line of the user's program.
#pragma once

#include <iosfwd>
#include <string>

#pragma GCC visibility push(default)

namespace kiln {

/// A line of the user's program. Functions that change a graph take one as their last, defaulted
/// argument. Pass it on from a wrapper of your own, and Kiln reports the wrapper's caller.
struct Location {
  const char* file = "";  ///< The path as the compiler saw it. Must outlive the graph.
  int line = 0;           ///< Counted from 1; 0 if unknown.

  /// The line of this call or, as a default argument, the caller's line.
  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }

  /// "train.cc:41": the file without its folders, and the line.
  std::string to_string() const;
};

/// Prints `location.to_string()`.
std::ostream& operator<<(std::ostream& out, const Location& location);

}  // namespace kiln

#pragma GCC visibility pop
