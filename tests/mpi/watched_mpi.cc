#include "tests/mpi/watched_mpi.h"

#include <gtest/gtest.h>
#include <mpi.h>

#include <atomic>

#include "tests/support/allocations.h"

namespace {

std::atomic<std::int64_t> allocation_count = 0;
std::atomic<std::int64_t> started_count = 0;
std::atomic<std::int64_t> completed_count = 0;
MPI_Request latest_all_reduce = MPI_REQUEST_NULL;

template <class... Args>
int counted(int (*function)(Args...), Args... args) {
  const kiln::test::AllocationCounter counter;
  const int status = function(args...);
  allocation_count += counter.count();
  return status;
}

}  // namespace

std::int64_t kiln::test::allocations_inside_mpi() { return allocation_count; }
std::int64_t kiln::test::started_exchanges() { return started_count; }
std::int64_t kiln::test::completed_all_reduces() { return completed_count; }
void kiln::test::meet_all_ranks() { MPI_Barrier(MPI_COMM_WORLD); }

// NOLINTBEGIN(readability-*): MPI has named these.
int MPI_Iallreduce(const void* sent, void* received, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  const int status = counted(PMPI_Iallreduce, sent, received, count, type, op, comm, request);
  latest_all_reduce = *request;
  return status;
}

int MPI_Iallgather(const void* sent, int sent_count, MPI_Datatype sent_type, void* received,
                   int count, MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  ++started_count;
  return counted(PMPI_Iallgather, sent, sent_count, sent_type, received, count, type, comm,
                 request);
}

int MPI_Iallgatherv(const void* sent, int sent_count, MPI_Datatype sent_type, void* received,
                    const int* counts, const int* offsets, MPI_Datatype type, MPI_Comm comm,
                    MPI_Request* request) {
  return counted(PMPI_Iallgatherv, sent, sent_count, sent_type, received, counts, offsets, type,
                 comm, request);
}

int MPI_Test(MPI_Request* request, int* done, MPI_Status* status) {
  const bool is_all_reduce = *request == latest_all_reduce;
  const int result = counted(PMPI_Test, request, done, status);
  if (is_all_reduce && *done != 0) {
    latest_all_reduce = MPI_REQUEST_NULL;
    ++completed_count;
  }
  return result;
}
// NOLINTEND(readability-*)

// It starts MPI itself, so that each test can have a Job of its own.
int main(int argc, char** argv) {
  int thread_support = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &thread_support);
  GTEST_FLAG_SET(brief, true);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
