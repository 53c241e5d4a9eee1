#include "runtime/exec/plan.h"

#include <algorithm>

#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

constexpr std::size_t kTensorsNamed = 5;

template <class T>
std::size_t bytes_of(const std::vector<T>& items) {
  return heap_bytes(items.capacity() * sizeof(T));
}

[[noreturn]] void refuse_plan(const Plan& plan, std::size_t held, std::size_t limit,
                              std::string_view advice) {
  std::string message =
      cat("The run needs ", format_bytes(plan.peak_bytes), " beside the ", format_bytes(held),
          " in use, which is past the session's memory limit of ", format_bytes(limit), ". ",
          advice, "The largest tensors at its peak:");
  for (std::size_t i = 0; i < std::min(kTensorsNamed, plan.peak_tensors.size()); ++i) {
    const PeakTensor& tensor = plan.peak_tensors[i];
    message += cat(
        "\n  ", format_bytes(tensor.bytes), "  ",
        tensor.dtype == DType::kInvalid ? "working memory" : cat(tensor.dtype, " ", tensor.shape),
        tensor.origin != nullptr ? " of " + tensor.origin->describe() : "");
  }
  throw ResourceExhaustedError(message);
}

}  // namespace

std::size_t Plan::bytes() const {
  constexpr std::size_t kKernelOverhead = 48;  // Its reference count.
  std::size_t total = table_bytes + bytes_of(inputs) + bytes_of(kept) + bytes_of(kept_constants) +
                      bytes_of(calls) + bytes_of(addresses) + bytes_of(ports) + bytes_of(actions) +
                      bytes_of(constants) + bytes_of(variables) + bytes_of(peak_tensors) +
                      bytes_of(recomputed.tensors);
  total += bytes_of(port_infos) + (port_infos.size() * kiln::heap_bytes(sizeof(TensorInfo)));
  for (const Kept& value : kept) total += bytes_of(value.sources);
  for (const KernelCall& call : calls) {
    if (call.kernel.bytes() > 0) total += kiln::heap_bytes(call.kernel.bytes()) + kKernelOverhead;
  }
  return total;
}

void check_memory(const Plan& plan, std::size_t held, std::size_t limit) {
  if (fits(plan, held, limit)) [[likely]] {
    return;
  }
  refuse_plan(plan, held, limit,
              cat("The least limit that would do is ", plan.peak_is_exact ? "" : "more than ",
                  plan.peak_bytes + std::max(held, plan.held_bytes), " bytes",
                  plan.recomputed.kernels > 0 ? ", with tensors computed again. " : ". "));
}

void check_nested_memory(const Plan& plan, std::size_t held, std::size_t limit) {
  if (!fits(plan, held, limit)) [[unlikely]] {
    refuse_plan(plan, held, limit, "");
  }
}

}  // namespace kiln
