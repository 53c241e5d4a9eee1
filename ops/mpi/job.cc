// The public face of a job. The work is in exchange_queue.cc and broadcast.cc.
#include <exception>

#include "kiln/mpi.h"
#include "ops/mpi/broadcast.h"
#include "ops/mpi/exchange_queue.h"
#include "ops/mpi/same_graph.h"
#include "runtime/base/check.h"

namespace kiln::mpi {

Job::Job(const JobOptions& options) : exceptions_at_start_(std::uncaught_exceptions()) {
  require(options.timeout_in_ms >= 0, "a job's timeout_in_ms cannot be ", options.timeout_in_ms);
  queue_ = ExchangeQueue::open(std::chrono::milliseconds(options.timeout_in_ms));
}

Job::~Job() {
  if (queue_->is_inherited()) return;  // It stays the current one, and so is never destroyed.
  if (std::uncaught_exceptions() > exceptions_at_start_) queue_->fail("an exception is ending it");
  queue_->close();
}

int Job::rank() const { return queue_->rank(); }

int Job::size() const { return queue_->size(); }

void Job::broadcast_variables(Session& session, const RunOptions& options) const {
  const std::shared_ptr<ExchangeQueue> queue = ExchangeQueue::current();
  const HostExchanges exchanges(*queue, options);
  std::string difference;
  try {
    difference = compare_graphs(exchanges, session.graph());
    if (difference.empty()) broadcast_state(exchanges, session);
  } catch (const std::exception& error) {
    queue->fail(error.what());  // The other ranks would go on waiting for this one.
    throw;
  }
  require(difference.empty(), difference);
}

}  // namespace kiln::mpi
