// `kiln inspect --dot`: the graph in Graphviz's language.
#pragma once

#include <iosfwd>

#include "inspected_model.h"

namespace kiln::cli {

// Draws each scope at `depth` as one box; 0 draws every node.
void print_dot(std::ostream& out, const InspectedModel& inspected, int depth);

}  // namespace kiln::cli
