// The forms in which `kiln inspect` prints.
#pragma once

#include <iosfwd>
#include <nlohmann/json_fwd.hpp>

#include "tools/kiln/bloat.h"

namespace kiln::cli {

using Json = nlohmann::ordered_json;

// As text, from what --json prints.
void print_summary(std::ostream& out, const Json& summary);
void print_growth(std::ostream& out, const Json& growth);

// Draws each scope at `depth` as one box; 0 draws every node.
void print_dot(std::ostream& out, const Nodes& nodes, int depth);

}  // namespace kiln::cli
