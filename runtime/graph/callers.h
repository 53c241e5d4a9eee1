// The calls in the user's program that led to a line, and their text.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kiln/growth.h"
#include "runtime/graph/origin.h"

namespace kiln {

// Whether the line is C or C++. The native stack says nothing about a line of another language.
bool is_native(Location line);

// The `call` and the `callers` for each origin. It may read debug information, so it is only for
// a report, and many origins at once are cheaper than one at a time.
std::vector<CallPath> paths_of(std::span<const Origin* const> origins);

// Equal for paths through the same lines, even if the compiler has made copies of a call.
std::string key_of(const CallPath& path);

// "called from train.cc:41 in main", and a line for each further caller. Each line but the first
// begins with `indent`. Empty if the path has no callers.
std::string describe_callers(const CallPath& path, const std::string& indent);

// A sentence on how to get the lines that the path lacks; empty if it lacks none.
std::string how_to_get_lines(const CallPath& path);

}  // namespace kiln
