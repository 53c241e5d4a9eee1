#include "runtime/session/peak_report.h"

namespace kiln {
namespace {

std::vector<LiveTensor> named(const std::vector<PeakTensor>& tensors) {
  std::vector<LiveTensor> list;
  list.reserve(tensors.size());
  for (const auto& [node, dtype, shape, bytes] : tensors) {
    list.push_back({node != nullptr ? node->name : "",
                    node != nullptr ? node->location() : Location(), dtype, shape, bytes});
  }
  return list;
}

}  // namespace

PeakMemory peak_memory_of(const Plan& plan) {
  return {plan.peak_bytes, plan.peak_is_exact, named(plan.peak_tensors), recomputation_of(plan)};
}

Recomputation recomputation_of(const Plan& plan) {
  const auto& [kernels, added_work, saved_bytes, tensors] = plan.recomputed;
  return {kernels, added_work, saved_bytes, named(tensors), {}};
}

}  // namespace kiln
