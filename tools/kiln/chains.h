// Leaks in which each iteration builds on the one before, so that all their nodes look used:
//
//     x = x + 1        mean = 0.9 * mean + 0.1 * loss        x = assign(x, x + 1)
//
// Each op on the way is a "link", and its other operands are its "side". An unrolled RNN or a sum
// over labels has something new at its side in every step. A leak has only constants, or the same
// value again. And no link is used again once the next is built, as a list of powers is.
#pragma once

#include "ledger.h"

namespace kiln::cli {

void claim_chains(const Structure& graph, Ledger& ledger);

}  // namespace kiln::cli
