#include "ops/mpi/exchange.h"

#include <cstring>
#include <functional>

#include "runtime/base/check.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::mpi {

ExchangeHeader::ExchangeHeader(std::string_view description, std::string_view details)
    : identity(std::hash<std::string>()(cat(description, details))) {
  // The end of a node's name says more than its outer scopes.
  if (description.size() >= label.size()) {
    description.remove_prefix(description.size() + 1 - label.size());
  }
  description.copy(label.data(), description.size());
}

std::byte* shared_elements(const Tensor& tensor) { return TensorAccess::buffer(tensor)->data(); }

void copy_scaled(DType dtype, const std::byte* from, std::int64_t count, double factor,
                 std::byte* to) {
  const std::size_t bytes = count * size_of(dtype);
  if (factor == 0) {
    std::memset(to, 0, bytes);
  } else if (factor == 1) {
    if (to != from) std::memcpy(to, from, bytes);
  } else {
    dispatch<kFloats>(dtype, [&]<class T>() {
      const auto scale = static_cast<T>(factor);
      const auto* input = reinterpret_cast<const T*>(from);
      auto* output = reinterpret_cast<T*>(to);
      for (std::int64_t i = 0; i < count; ++i) output[i] = input[i] * scale;
    });
  }
}

void finish_mean(const Exchange& exchange, double total_weight) {
  if (!exchange.is_mean || total_weight == 0) return;
  std::byte* elements = shared_elements(exchange.received);
  copy_scaled(exchange.received.dtype(), elements, exchange.received.num_elements(),
              1 / total_weight, elements);
}

}  // namespace kiln::mpi
