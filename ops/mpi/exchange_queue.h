// The exchanges that this rank has started and that are not complete. They take place one at a
// time, in the order they were started.
//
// Open MPI moves data only inside its calls. So while the run computes, a thread of this class
// polls, with naps that leave the core to the kernels. A thread that waits polls by itself.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "ops/mpi/exchange.h"
#include "runtime/base/fork.h"
#include "runtime/base/function_ref.h"
#include "runtime/base/mutex.h"

namespace kiln::mpi {

class Communicator;

// Safe from any thread. The lock order is `mpi_mutex_`, then `mutex_`, and both come after those of
// runtime/base/mutex.h. The child of a fork takes neither.
class ExchangeQueue {
 public:
  // Joins the job, and becomes the process's current queue. A `timeout` of 0 is no limit.
  static std::shared_ptr<ExchangeQueue> open(std::chrono::milliseconds timeout);
  // Throws FailedPreconditionError if there is none.
  static std::shared_ptr<ExchangeQueue> current();

  explicit ExchangeQueue(std::chrono::milliseconds timeout);
  ExchangeQueue(const ExchangeQueue&) = delete;
  ExchangeQueue& operator=(const ExchangeQueue&) = delete;
  ~ExchangeQueue();

  int rank() const { return rank_; }
  int size() const { return size_; }
  // Whether this process is the child of a fork, where MPI cannot be used.
  bool is_inherited() const { return fork_generation() != generation_; }

  void start(Exchange exchange) ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns when no exchange is still writing to `received`. The job fails if `check_stop` throws.
  void wait(const void* received, FunctionRef<void()> check_stop)
      ABSL_LOCKS_EXCLUDED(mpi_mutex_, mutex_);

  // Makes every exchange from here on throw, on all ranks. The first reason stays.
  void fail(std::string_view reason) noexcept ABSL_LOCKS_EXCLUDED(mpi_mutex_, mutex_);
  // For a run that has thrown. If the latest exchange was started but not awaited, the other ranks
  // will apply what this one never does, so the job fails.
  void fail_if_midway() noexcept ABSL_LOCKS_EXCLUDED(mpi_mutex_, mutex_);
  // Leaves the job; see Communicator::leave().
  void close() noexcept ABSL_LOCKS_EXCLUDED(mpi_mutex_, mutex_);

 private:
  void poll_in_background() noexcept ABSL_LOCKS_EXCLUDED(mpi_mutex_, mutex_);
  void poll() noexcept ABSL_LOCKS_EXCLUDED(mpi_mutex_, mutex_);
  // Returns whether the first exchange has completed.
  bool advance_first() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mpi_mutex_) ABSL_LOCKS_EXCLUDED(mutex_);
  void record_failure(std::string_view reason) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mpi_mutex_)
      ABSL_LOCKS_EXCLUDED(mutex_);
  bool is_pending(const void* received) ABSL_LOCKS_EXCLUDED(mutex_);
  void refuse_if_over() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::chrono::milliseconds timeout_;
  const int generation_ = fork_generation();
  int rank_ = 0;
  int size_ = 1;

  Mutex mpi_mutex_;
  std::unique_ptr<Communicator> communicator_ ABSL_GUARDED_BY(mpi_mutex_);  // Null without MPI.

  Mutex mutex_;
  ConditionVariable changed_;
  std::vector<Exchange> pending_ ABSL_GUARDED_BY(mutex_);
  std::array<char, 512> failure_ ABSL_GUARDED_BY(mutex_){};  // Recording it must not allocate.
  const void* unawaited_ ABSL_GUARDED_BY(mutex_) = nullptr;  // What the latest exchange receives.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread poller_;  // None in a job of one rank.
};

}  // namespace kiln::mpi
