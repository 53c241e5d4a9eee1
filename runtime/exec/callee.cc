#include "runtime/exec/callee.h"

#include <algorithm>

#include "runtime/base/stack.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {
namespace {

constexpr std::size_t kMostVariants = 16;
// A thread's first look at its stack allocates, which a warm Step of ordinary depth must not do.
constexpr int kDepthThatAlwaysFits = 8;
constexpr std::string_view kNestedWork = "run branches and loops that are nested this deep";

TensorInfo describe(const CalleeInput& input, const Tensor& argument) {
  if (input.info.value || !argument.has_value()) return input.info;
  if (const TensorList* list = list_in(argument)) {
    return {
        .dtype = list->dtype(), .kind = TensorInfo::Kind::kList, .shape = list->element_shape()};
  }
  if (!input.keyed_by_value) return {.dtype = argument.dtype(), .shape = argument.shape()};
  // A copy, so that the plan holds on to no buffer of the pool or of a variable.
  return TensorInfo::of_constant(TensorAccess::copy(argument));
}

bool matches(const TensorInfo& key, const CalleeInput& input, const Tensor& argument) {
  if (input.info.value) return true;
  if (!argument.has_value()) return !key.value && key.shape == input.info.shape;
  if (const TensorList* list = list_in(argument)) return key.shape == list->element_shape();
  return input.keyed_by_value ? key.value && *key.value == argument : key.shape == argument.shape();
}

}  // namespace

Callee::Variant& Callee::variant_for(const RunState& state, std::span<const CalleeInput> inputs,
                                     MakePlan make_plan) {
  const auto found = std::find_if(variants_.begin(), variants_.end(), [&](const Variant& variant) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!matches(variant.key[i], inputs[i], arguments_[i])) return false;
    }
    return true;
  });
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
    return variants_.front();
  }
  std::vector<TensorInfo> key;
  key.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) key.push_back(describe(inputs[i], arguments_[i]));
  require_stack(kNestedWork);
  const PlanningFor planning_for(state);
  Plan plan = make_plan(key);
  if (variants_.size() == kMostVariants) variants_.pop_back();
  return variants_.emplace_front(std::move(key), std::move(plan));
}

std::span<Tensor> Callee::call(RunState& state, std::span<const CalleeInput> inputs,
                               MakePlan make_plan) {
  if (state.depth >= kDepthThatAlwaysFits) require_stack(kNestedWork);
  Variant& variant = variant_for(state, inputs, make_plan);
  results_.resize(variant.plan.result_count());
  ++state.depth;  // An exception ends the whole run, so it need not restore this.
  variant.frame.call(state, arguments_, results_);
  --state.depth;
  return results_;
}

void Callee::clear() noexcept {
  arguments_.clear();
  results_.clear();
}

}  // namespace kiln
