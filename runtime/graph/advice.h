// What to tell a program that builds in its run loop. docs/leaks.md describes the patterns.
#pragma once

#include <string>
#include <string_view>

#include "runtime/graph/node.h"
#include "runtime/graph/origin.h"

namespace kiln {

// The origin's intent; or, for a node that another language built, what the node itself shows.
Intent intent_of(const Node& node);

// The cure for a line with that intent, in lines that each begin with "\n  ". `when` says where the
// building belongs, such as "before the loop".
std::string cure_for(Intent intent, Location line, std::string_view when);

// The whole message of a GraphFinalizedError. `what` completes "train.cc:41 tried to ...".
std::string finalized_message(const Origin& origin, std::string_view what, Location finalized_at);

}  // namespace kiln
