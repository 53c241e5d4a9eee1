// Checking that all ranks have built the same graph.
#pragma once

#include <string>

#include "kiln/graph.h"
#include "ops/mpi/host_exchanges.h"

namespace kiln::mpi {

// Empty if the graphs are the same. Otherwise every rank gets the same account of the first
// difference. Source lines may differ, and so may seeds, which a broadcast replaces.
std::string compare_graphs(const HostExchanges& exchanges, const Graph& graph);

}  // namespace kiln::mpi
