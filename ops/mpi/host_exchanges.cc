#include "ops/mpi/host_exchanges.h"

#include <algorithm>

#include "runtime/base/check.h"

namespace kiln::mpi {

Tensor HostExchanges::complete(const Exchange& exchange) const {
  queue_.start(exchange);
  queue_.wait(exchange.received.data(), [&] {
    if (options_.cancellation != nullptr && options_.cancellation->cancelled()) {
      throw CancelledError("The broadcast was cancelled.");
    }
    const auto waited = std::chrono::duration_cast<std::chrono::milliseconds>(
        std::chrono::steady_clock::now() - began_);
    if (options_.timeout_in_ms > 0 && waited.count() >= options_.timeout_in_ms) {
      throw DeadlineExceededError("The broadcast did not end within its timeout.");
    }
  });
  return exchange.received;
}

Tensor HostExchanges::gather(std::int64_t number, std::string_view what) const {
  return complete({.kind = Exchange::Kind::kGather,
                   .header = ExchangeHeader(what),
                   .sent = Tensor::scalar(number),
                   .received = Tensor(DType::kInt64, {queue_.size()})});
}

Tensor HostExchanges::broadcast(const Tensor& value, DType dtype, int root,
                                std::string_view what) const {
  if (dtype == DType::kString) return broadcast_strings(value, root, what);
  const auto send = [&](const Tensor& tensor) {
    return complete({.kind = Exchange::Kind::kBroadcast,
                     .header = ExchangeHeader(what),
                     .received = tensor,
                     .root = root});
  };
  Tensor form(DType::kInt64, {1 + kMaxRank});  // The rank, then the sizes.
  if (rank() == root) {
    const std::span<std::int64_t> fields = form.mutable_values<std::int64_t>();
    fields[0] = value.shape().rank();
    std::ranges::copy(value.shape(), &fields[1]);
  }
  const auto fields = send(form).values<std::int64_t>();
  const Shape shape(std::span(fields.data() + 1, static_cast<std::size_t>(fields[0])));
  return send(rank() == root ? value : Tensor(dtype, shape));
}

Tensor HostExchanges::broadcast_strings(const Tensor& value, int root,
                                        std::string_view what) const {
  std::vector<std::int64_t> own_lengths;
  std::vector<std::uint8_t> own_text;
  if (rank() == root) {
    for (const std::string_view item : value.values<std::string_view>()) {
      own_lengths.push_back(std::ssize(item));
      own_text.insert(own_text.end(), item.begin(), item.end());
    }
  }
  const Tensor lengths =
      broadcast(Tensor::of<std::int64_t>(rank() == root ? value.shape() : Shape{0}, own_lengths),
                DType::kInt64, root, what);
  const Tensor text = broadcast(Tensor::of<std::uint8_t>({std::ssize(own_text)}, own_text),
                                DType::kUInt8, root, what);
  std::vector<std::string_view> items;
  const char* next = static_cast<const char*>(text.data());
  for (const std::int64_t length : lengths.values<std::int64_t>()) {
    items.emplace_back(next, length);
    next += length;
  }
  return Tensor::of<std::string_view>(lengths.shape(), items);
}

}  // namespace kiln::mpi
