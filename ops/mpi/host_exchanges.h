// Exchanges outside a run, which return when they are complete.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "kiln/session_options.h"
#include "ops/mpi/exchange_queue.h"

namespace kiln::mpi {

// `what` names an exchange in messages, and must be the same on every rank.
class HostExchanges {
 public:
  // The timeout in `options` is for all the exchanges together.
  HostExchanges(ExchangeQueue& queue, const RunOptions& options)
      : queue_(queue), options_(options) {}

  int rank() const { return queue_.rank(); }

  // An int64 vector of every rank's number.
  Tensor gather(std::int64_t number, std::string_view what) const;
  // The root's `value`, which is of `dtype`. That of the other ranks is ignored.
  Tensor broadcast(const Tensor& value, DType dtype, int root, std::string_view what) const;

 private:
  Tensor complete(const Exchange& exchange) const;
  Tensor broadcast_strings(const Tensor& value, int root, std::string_view what) const;

  ExchangeQueue& queue_;
  RunOptions options_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace kiln::mpi
