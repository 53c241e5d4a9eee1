// The tests' main(), and what they see of MPI through its profiling interface.
#pragma once

#include <cstdint>

namespace kiln::test {

// The allocations that were made during Kiln's calls to MPI so far.
std::int64_t allocations_inside_mpi();

// How many exchanges Kiln has begun.
std::int64_t started_exchanges();

// How often MPI has reported an all-reduce as complete.
std::int64_t completed_all_reduces();

// A barrier that works even after a job has failed.
void meet_all_ranks();

}  // namespace kiln::test
