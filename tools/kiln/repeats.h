// Leaks whose iterations stand side by side: an expression, a gradient or a whole model that was
// built again and again. series.h finds the candidates, and verdict.h judges each alone.
#pragma once

#include "housekeeping.h"

namespace kiln::cli {

void claim_repeats(const Structure& graph, const Housekeeping& housekeeping, Ledger& ledger);

}  // namespace kiln::cli
