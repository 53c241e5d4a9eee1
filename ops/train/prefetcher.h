// Filling consecutive batches ahead of their use, on a thread of their own.
//
// The batches are a ring. The one that was taken last belongs to the caller, those that are filled
// wait their turn, and the thread owns the rest. The thread is not one of oneTBB's, because a
// dataset's function may block on a disk for as long as it likes.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "ops/train/batch_source.h"
#include "runtime/base/fork.h"

namespace kiln::train {

class Prefetcher {
 public:
  // If the source's options ask for no prefetching, take() fills each batch itself.
  Prefetcher(std::shared_ptr<const BatchSource> source, BatchPosition first);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  // The child of a fork() lacks the thread, so it can neither use the prefetcher nor destroy it.
  bool was_lost_in_fork() const { return thread_.joinable() && generation_ != fork_generation(); }
  // Whether the batch at `position` is the next to be taken. After an error, none is.
  bool is_at(BatchPosition position) const { return !has_thrown_ && position == next_; }
  // The next batch, which must not be past the end. Throws what filling it threw.
  const Batch& take() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void fill_ahead(BatchPosition position) ABSL_LOCKS_EXCLUDED(mutex_);
  // Null once the thread is to stop.
  Batch* wait_for_room() ABSL_LOCKS_EXCLUDED(mutex_);
  const Batch& wait_for_batch() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::shared_ptr<const BatchSource> source_;
  const int generation_ = fork_generation();
  std::vector<Batch> ring_;
  // Only the caller's thread uses these two.
  BatchPosition next_;
  bool has_thrown_ = false;

  Mutex mutex_;  // No other mutex is taken under it.
  ConditionVariable changed_;
  std::uint64_t filled_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::exception_ptr error_ ABSL_GUARDED_BY(mutex_);  // Of the batch after the filled ones.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace kiln::train
