// Large constants that are a leak by their bytes, even though the graph goes on to use them: one
// value that is stored many times, or many values that take the same place in parallel expressions.
// The weights of a frozen model are neither, as each layer has its own depth.
#pragma once

#include "housekeeping.h"

namespace kiln::cli {

void claim_bulk_constants(const Structure& graph, const Housekeeping& housekeeping, Ledger& ledger);

}  // namespace kiln::cli
