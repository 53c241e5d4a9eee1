#include "runtime/exec/plan.h"

#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

template <class T>
std::size_t bytes_of(const std::vector<T>& items) {
  return heap_bytes(items.capacity() * sizeof(T));
}

}  // namespace

std::size_t Plan::bytes() const {
  constexpr std::size_t kKernelOverhead = 48;  // Its reference count.
  std::size_t total = table_bytes + bytes_of(inputs) + bytes_of(kept) + bytes_of(kept_constants) +
                      bytes_of(calls) + bytes_of(addresses) + bytes_of(ports) + bytes_of(actions) +
                      bytes_of(constants) + bytes_of(variables) + bytes_of(peak_tensors) +
                      bytes_of(recomputed.tensors);
  total += bytes_of(port_infos) + (port_infos.size() * kiln::heap_bytes(sizeof(TensorInfo)));
  for (const CallGroup& group : groups) {
    total += sizeof(group) + bytes_of(group.lanes);
    for (const auto& lane : group.lanes) total += bytes_of(lane);
  }
  for (const Kept& value : kept) total += bytes_of(value.sources);
  for (const KernelCall& call : calls) {
    if (call.kernel.bytes() > 0) total += kiln::heap_bytes(call.kernel.bytes()) + kKernelOverhead;
  }
  return total;
}

}  // namespace kiln
