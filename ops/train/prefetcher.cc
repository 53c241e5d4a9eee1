#include "ops/train/prefetcher.h"

#include <system_error>
#include <utility>

#include "runtime/base/check.h"

namespace kiln::train {

Prefetcher::Prefetcher(std::shared_ptr<const BatchSource> source, BatchPosition first)
    : source_(std::move(source)), next_(first) {
  const BatcherOptions& options = source_->options();
  for (int i = 0; i <= options.prefetch; ++i) ring_.push_back(source_->make_room());
  if (options.prefetch == 0) return;
  try {
    thread_ = std::thread([this, first] { fill_ahead(first); });
  } catch (const std::system_error& error) {
    throw ResourceExhaustedError(cat(options.name, ": cannot start a thread to prefetch on (",
                                     error.what(), "); `prefetch = 0` needs none"));
  }
}

Prefetcher::~Prefetcher() {
  if (!thread_.joinable()) return;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

const Batch& Prefetcher::take() {
  if (!thread_.joinable()) source_->fill(next_, ring_.front());
  const Batch& batch = thread_.joinable() ? wait_for_batch() : ring_.front();
  next_ = source_->after(next_);
  return batch;
}

const Batch& Prefetcher::wait_for_batch() {
  const MutexLock lock(mutex_);
  while (taken_ == filled_ && !error_) changed_.wait(mutex_);
  if (taken_ == filled_) {
    has_thrown_ = true;
    std::rethrow_exception(error_);
  }
  changed_.notify_all();
  return ring_[taken_++ % ring_.size()];
}

Batch* Prefetcher::wait_for_room() {
  const MutexLock lock(mutex_);
  while (!stopping_ && filled_ - taken_ == ring_.size() - 1) changed_.wait(mutex_);
  return stopping_ ? nullptr : &ring_[filled_ % ring_.size()];
}

void Prefetcher::fill_ahead(BatchPosition position) {
  try {
    for (; !source_->is_past_end(position); position = source_->after(position)) {
      Batch* batch = wait_for_room();
      if (batch == nullptr) return;
      source_->fill(position, *batch);
      const MutexLock lock(mutex_);
      ++filled_;
      changed_.notify_all();
    }
  } catch (...) {
    const MutexLock lock(mutex_);
    error_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace kiln::train
