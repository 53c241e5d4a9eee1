/// \file
/// Data-parallel training in several processes, over MPI. Link `kiln::mpi`. Each process, or rank,
/// builds the same graph and runs it on its own part of each batch:
///
///     const mpi::Job job;
///     train::Adam adam;
///     const Operation step = mpi::DistributedOptimizer(adam).minimize(loss);
///     ...
///     session.initialize();
///     job.broadcast_variables(session);
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"
#include "kiln/session.h"
#include "kiln/train/optimizer.h"

#pragma GCC visibility push(default)

namespace kiln::mpi {

class ExchangeQueue;

/// The options of a Job.
struct JobOptions {
  /// The longest that a run or a broadcast waits for the other ranks before it throws
  /// DeadlineExceededError: half an hour by default. 0 means no limit.
  std::int64_t timeout_in_ms = 1'800'000;
};

/// This process's part in a job that `mpirun` has started. A process that was started in the usual
/// way is a job of one rank, and does not start MPI. Every rank makes one Job, and keeps it for as
/// long as it runs the ops of this header.
///
/// The job fails for good if a run throws or is stopped during an all-reduce, if a rank ends while
/// others need it, or if the ranks run different all-reduces. From then on those ops throw
/// FailedPreconditionError.
class Job {
 public:
  /// Joins the other ranks, and starts MPI unless the program has, with MPI_THREAD_SERIALIZED or
  /// more. Throws FailedPreconditionError if another Job is alive, or MPI has been finalized.
  explicit Job(const JobOptions& options = {});
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Waits for the other ranks to end, and finalizes MPI if this Job started it. If the job has
  /// failed, or an exception is ending this rank, it tells the others and does neither, so that
  /// `mpirun` reports an error.
  ~Job();

  int rank() const;  ///< This process's number, from 0.
  int size() const;  ///< The number of ranks.

  /// Gives `session` the global variables that rank 0 has, and this rank random streams of its
  /// own, which follow from rank 0's. Every rank calls it after initializing or restoring, and
  /// before its first all-reduce. Adds no node. If the ranks' graphs differ, each rank throws
  /// InvalidArgumentError, which names the first node that differs.
  void broadcast_variables(Session& session, const RunOptions& options = {}) const;

 private:
  std::shared_ptr<ExchangeQueue> queue_;
  int exceptions_at_start_;
};

/// How the ranks' tensors are combined.
enum class Reduction : std::uint8_t {
  kMean,  ///< For floats. It suits a loss that is a mean over the batch.
  kSum,   ///< For floats, int32 and int64. It suits a loss that is a sum.
};

/// The options of all_reduce() and DistributedOptimizer.
struct AllReduceOptions {
  Reduction reduction = Reduction::kMean;  ///< See Reduction.
  /// A scalar: how much this rank counts in a mean. Where batches may differ in size, give the
  /// number of examples, `ops::size_along(x, 0)`. By default all ranks count alike. A rank of
  /// weight 0 adds nothing, even if its tensors hold NaNs; if all are 0, so is the mean.
  Operand weight = std::nullopt;
  /// Dense gradients are sent together, as soon as they add up to this many bytes.
  std::size_t bucket_bytes = std::size_t{1} << 20;
  std::string name{};  ///< The scope of the new nodes. By default, "all_reduce".
};

/// The mean or sum of `tensor` over all ranks, on each of which it must have the same shape. Every
/// rank must run it, and gets the same bits. It has no gradient. The all-reduces of one run take
/// place in the order that they were built.
Output all_reduce(const Output& tensor, const AllReduceOptions& options = {},
                  Location where = Location::here());

/// The same for gradients. Dense ones travel in buckets while the backward pass goes on. A sparse
/// one stays sparse, and gets the rows of all ranks.
std::vector<train::VariableGradient> all_reduce(
    const std::vector<train::VariableGradient>& gradients, const AllReduceOptions& options = {},
    Location where = Location::here());

/// Makes any optimizer train on the gradients of all ranks, so that they keep the same weights.
class DistributedOptimizer {
 public:
  /// Wraps `optimizer`, which must outlive this object. It still holds the slots.
  explicit DistributedOptimizer(train::Optimizer& optimizer, AllReduceOptions options = {});

  /// compute_gradients(), then apply_gradients().
  Operation minimize(const Output& loss, const train::MinimizeOptions& options = {},
                     Location where = Location::here());

  /// The all_reduce() of the optimizer's gradients. Clipping them thus clips the joined batch's.
  std::vector<train::VariableGradient> compute_gradients(
      const Output& loss, const train::ComputeGradientsOptions& options = {},
      Location where = Location::here()) const;

  /// The optimizer's own, for gradients that come from compute_gradients() or all_reduce(). Throws
  /// InvalidArgumentError for one that does not, since the ranks' weights would drift apart.
  Operation apply_gradients(const std::vector<train::VariableGradient>& gradients,
                            const train::ApplyGradientsOptions& options = {},
                            Location where = Location::here());

 private:
  train::Optimizer* optimizer_;
  AllReduceOptions options_;
};

}  // namespace kiln::mpi

#pragma GCC visibility pop
