// Giving every rank's session the state of rank 0's.
#pragma once

#include "kiln/session.h"
#include "ops/mpi/host_exchanges.h"
#include "runtime/graph/node.h"

namespace kiln::mpi {

bool has_random_stream(const Node& node);

// See Job::broadcast_variables(). The ranks must have the same graph.
void broadcast_state(const HostExchanges& exchanges, Session& session);

}  // namespace kiln::mpi
