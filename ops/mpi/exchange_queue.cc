#include "ops/mpi/exchange_queue.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <system_error>

#include "ops/mpi/communicator.h"
#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"

namespace kiln::mpi {
namespace {

using WaitClock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kPollingNap(100);
// A wait polls without a nap for this long, which covers a step's usual wait.
constexpr std::chrono::milliseconds kBusyWait(5);
// Enough that a queue seldom grows once a step is warm, however far the ranks drift apart.
constexpr std::size_t kFirstCapacity = 256;

// MPI is one for the whole process, and so is this. It is never destroyed, so that a Job may be
// static.
struct CurrentQueue {
  TableMutex mutex;
  bool is_taken ABSL_GUARDED_BY(mutex) = false;  // From before `queue` is set.
  std::shared_ptr<ExchangeQueue> queue ABSL_GUARDED_BY(mutex);
};

CurrentQueue& current_queue() {
  static auto* const current = new CurrentQueue();
  return *current;
}

void set_current_queue(std::shared_ptr<ExchangeQueue> queue) {
  CurrentQueue& current = current_queue();
  const MutexLock lock(current.mutex);
  current.is_taken = queue != nullptr;
  current.queue = std::move(queue);
}

void exchange_alone(const Exchange& exchange) {
  if (exchange.kind == Exchange::Kind::kGather) {
    std::memcpy(shared_elements(exchange.received), exchange.sent.data(),
                exchange.sent.byte_size());
  }
  finish_mean(exchange, exchange.header.weight);
}

}  // namespace

std::shared_ptr<ExchangeQueue> ExchangeQueue::open(std::chrono::milliseconds timeout) {
  {
    CurrentQueue& current = current_queue();
    const MutexLock lock(current.mutex);
    if (std::exchange(current.is_taken, true)) {
      throw FailedPreconditionError("this process already has an mpi::Job");
    }
  }
  try {
    auto queue = std::make_shared<ExchangeQueue>(timeout);
    set_current_queue(queue);
    return queue;
  } catch (...) {
    set_current_queue(nullptr);
    throw;
  }
}

std::shared_ptr<ExchangeQueue> ExchangeQueue::current() {
  CurrentQueue& current = current_queue();
  const MutexLock lock(current.mutex);
  if (!current.queue) {
    throw FailedPreconditionError("the ops of kiln::mpi run only while an mpi::Job is alive");
  }
  if (current.queue->is_inherited()) {
    throw FailedPreconditionError("the child of a fork cannot use its parent's mpi::Job");
  }
  return current.queue;
}

ExchangeQueue::ExchangeQueue(std::chrono::milliseconds timeout) : timeout_(timeout) {
  if (!Communicator::is_wanted()) return;
  pending_.reserve(kFirstCapacity);
  communicator_ = std::make_unique<Communicator>();
  rank_ = communicator_->rank();
  size_ = communicator_->size();
  if (size_ == 1) return;
  try {
    poller_ = std::thread([this] { poll_in_background(); });
  } catch (const std::system_error& error) {
    communicator_.release()->announce_failure("it cannot start a thread");
    throw ResourceExhaustedError(cat("cannot start the thread that polls MPI: ", error.what()));
  }
}

ExchangeQueue::~ExchangeQueue() = default;

void ExchangeQueue::refuse_if_over() const {
  if (failure_[0] != '\0') {
    throw FailedPreconditionError(cat("the MPI job has failed: ", failure_.data()));
  }
  if (closed_) throw FailedPreconditionError("the mpi::Job has ended");
}

void ExchangeQueue::start(Exchange exchange) {
  {
    const MutexLock lock(mutex_);
    refuse_if_over();
    if (size_ == 1) return exchange_alone(exchange);
    unawaited_ = exchange.received.data();
    pending_.push_back(std::move(exchange));
  }
  changed_.notify_all();
}

bool ExchangeQueue::is_pending(const void* received) {
  const MutexLock lock(mutex_);
  const bool pending = std::ranges::any_of(
      pending_, [&](const Exchange& exchange) { return exchange.received.data() == received; });
  if (pending) refuse_if_over();
  if (!pending && received == unawaited_) unawaited_ = nullptr;
  return pending;
}

void ExchangeQueue::wait(const void* received, FunctionRef<void()> check_stop) {
  const WaitClock::time_point began = WaitClock::now();
  for (poll(); is_pending(received); poll()) {
    const auto waited =
        std::chrono::duration_cast<std::chrono::milliseconds>(WaitClock::now() - began);
    try {
      check_stop();
      if (timeout_.count() > 0 && waited >= timeout_) {
        throw DeadlineExceededError(
            cat("the other ranks did not answer within the job's timeout of ", timeout_.count(),
                " ms"));
      }
    } catch (const Error& error) {
      fail(cat("a wait was given up: ", error.what()));
      throw;
    }
    waited < kBusyWait ? std::this_thread::yield() : std::this_thread::sleep_for(kPollingNap);
  }
}

void ExchangeQueue::poll_in_background() noexcept {
  for (;;) {
    {
      const MutexLock lock(mutex_);
      while (pending_.empty() && !closed_) changed_.wait(mutex_);
      if (closed_ || failure_[0] != '\0') return;
    }
    poll();
    std::this_thread::sleep_for(kPollingNap);
  }
}

void ExchangeQueue::poll() noexcept {
  // MPI adds on whichever thread polls, and the sums must not depend on which that is.
  const FloatMode mode(FloatMode::Denormals::kFlushed);
  const MutexLock lock(mpi_mutex_);
  try {
    while (advance_first()) {
    }
  } catch (const std::exception& error) {
    record_failure(error.what());
  }
}

bool ExchangeQueue::advance_first() {
  {
    const MutexLock lock(mutex_);
    if (pending_.empty() || closed_ || failure_[0] != '\0') return false;
    if (communicator_->is_idle()) communicator_->begin(pending_.front());
  }
  if (!communicator_->advance()) return false;
  const MutexLock lock(mutex_);
  pending_.erase(pending_.begin());
  return true;
}

void ExchangeQueue::fail(std::string_view reason) noexcept {
  const MutexLock lock(mpi_mutex_);
  record_failure(reason);
}

void ExchangeQueue::fail_if_midway() noexcept {
  {
    const MutexLock lock(mutex_);
    if (unawaited_ == nullptr) return;
  }
  fail("a run threw between the start of an all-reduce and its end");
}

void ExchangeQueue::record_failure(std::string_view reason) noexcept {
  {
    const MutexLock lock(mutex_);
    if (failure_[0] != '\0' || closed_) return;
    reason.copy(failure_.data(), failure_.size() - 1);
  }
  if (communicator_) communicator_->announce_failure(reason);
}

void ExchangeQueue::close() noexcept {
  {
    const MutexLock mpi_lock(mpi_mutex_);
    bool is_midway = false;
    {
      const MutexLock lock(mutex_);
      is_midway = !pending_.empty();
    }
    if (is_midway) record_failure("it ended in the middle of a step");
    bool has_failed = false;
    {
      const MutexLock lock(mutex_);
      closed_ = true;
      has_failed = failure_[0] != '\0';
    }
    if (communicator_ && (has_failed || !communicator_->leave())) {
      std::ignore = communicator_.release();  // MPI may still write to it.
    }
  }
  changed_.notify_all();
  if (poller_.joinable()) poller_.join();
  set_current_queue(nullptr);
}

}  // namespace kiln::mpi
