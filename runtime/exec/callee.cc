#include "runtime/exec/callee.h"

#include "runtime/base/stack.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/op/key.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {
namespace {

// A larger constant is keyed by its buffer, since the key is made again whenever a shape changes.
constexpr std::size_t kMostBytesSpeltOut = 256;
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

// Appends a key for what describe() gives, without allocating.
void append_argument(std::string& key, const CalleeInput& input, const Tensor& argument) {
  const Tensor* constant = input.info.value.get();
  if (constant != nullptr && bytes_held(*constant) > kMostBytesSpeltOut) {
    key += 'b';
    append_key(key, static_cast<std::int64_t>(TensorAccess::buffer(*constant)->version()));
    append_key(key, constant->shape());
  } else if (constant != nullptr) {
    key += 'c';
    append_key(key, *constant);
  } else if (!argument.has_value()) {
    key += 's';
    append_key(key, input.info.shape);
  } else if (const TensorList* list = list_in(argument)) {
    key += 'l';
    append_key(key, list->element_shape());
  } else if (input.keyed_by_value) {
    key += 'c';
    append_contents_key(key, argument);
  } else {
    key += 's';
    append_key(key, argument.shape());
  }
}

}  // namespace

std::size_t CallSite::bytes() const {
  return heap_bytes(key) + heap_bytes(inputs.capacity() * sizeof(CalleeInput));
}

std::size_t Callee::bytes_for(const CallSite& site, std::size_t results) {
  return heap_bytes(sizeof(Callee)) + heap_bytes(2 * site.key.size()) +
         heap_bytes(site.inputs.size() * sizeof(Tensor)) + heap_bytes(results * sizeof(Tensor));
}

bool Callee::fits_last_plan(const CallSite& site) const {
  if (!last_) return false;
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    if (!matches(last_.cached().inputs[i], site.inputs[i], arguments_[i])) return false;
  }
  return true;
}

std::shared_ptr<CachedPlan> Callee::find_or_plan(const RunState& state, PlanCache& plans,
                                                 const CallSite& site, PlanFor plan_for) {
  key_ = site.key;
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    append_argument(key_, site.inputs[i], arguments_[i]);
  }
  if (auto cached = plans.find(key_)) return cached;

  std::vector<TensorInfo> infos;
  infos.reserve(site.inputs.size());
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    infos.push_back(describe(site.inputs[i], arguments_[i]));
  }
  require_stack(kNestedWork);
  const PlanningFor planning_for(state);
  auto cached = plans.make(state, key_, site.key, infos, [&](std::unique_ptr<Reshaper>* reshaper) {
    return plan_for(infos, reshaper);
  });
  cached->is_nested = true;
  cached->inputs = std::move(infos);
  plans.insert(state, cached);
  return cached;
}

std::span<Tensor> Callee::call(RunState& state, PlanCache& plans, const CallSite& site,
                               PlanFor plan_for) {
  if (state.depth >= kDepthThatAlwaysFits) require_stack(kNestedWork);
  if (!fits_last_plan(site)) last_ = PlanInUse(find_or_plan(state, plans, site, plan_for), state);
  results_.resize(last_.plan().result_count());
  ++state.depth;  // After an exception, the end of the run resets this.
  last_.frame().call(state, arguments_, results_);
  --state.depth;
  return results_;
}

void Callee::clear() noexcept {
  arguments_.clear();
  results_.clear();
}

}  // namespace kiln
