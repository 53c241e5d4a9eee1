// A list that a loop appends to, and joins anew in each iteration:
//
//     history.append(value)
//     session.run(reduce_mean(stack(history)))
//
// Each join takes all that the last one took. So do the layers of a DenseNet, but there each join
// feeds the next; in a leak it is done with before the next is built.
#pragma once

#include "ledger.h"

namespace kiln::cli {

void claim_growing_lists(const Structure& graph, Ledger& ledger);

}  // namespace kiln::cli
