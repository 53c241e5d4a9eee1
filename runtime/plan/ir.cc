#include "runtime/plan/ir.h"

#include <algorithm>

#include "runtime/op/signature.h"
#include "runtime/tensor/strings.h"

namespace kiln {

Instr* Value::made_by(std::string_view type) const {
  return producer != nullptr && is_open_to_rewrites(*producer) && producer->is(type) ? producer
                                                                                     : nullptr;
}

const OpDef& barrier_op() {
  static const OpDef* const op = new OpDef{.name = "_Barrier",
                                           .inputs = {mixed_list("T", kStorable)},
                                           .traits = {.internal = true},
                                           .prepare = [](PrepareContext&) { return Kernel(); }};
  return *op;
}

const OpDef& alias_op() {
  static const OpDef* const op = new OpDef{.name = "_Alias",
                                           .inputs = {input("T", kStorable)},
                                           .traits = {.only_reshapes = true, .internal = true},
                                           .infer = infer_like_first_input,
                                           .prepare = prepare_view};
  return *op;
}

ValueList take_inputs(Instr& instr) {
  ValueList inputs = std::move(instr.inputs);
  instr.inputs.clear();
  return inputs;
}

bool is_open_to_rewrites(const Instr& instr) {
  return !instr.dead && !instr.deferred && instr.op != &barrier_op();
}

bool any_open(std::span<Value* const> values) { return std::ranges::any_of(values, &Value::open); }

bool is_float_data(const OpDef& op, std::span<Value* const> inputs, int index) {
  return is_floating(inputs[index]->dtype()) &&
         param_of(op, index, static_cast<int>(inputs.size())).use == Param::Use::kData;
}

std::size_t own_constant_bytes(const Tensor& constant) {
  constexpr std::size_t kReferenceCounts = 16;
  return heap_bytes(sizeof(Tensor) + kReferenceCounts) + Buffer::footprint_of(bytes_held(constant));
}

std::vector<TensorInfo> infer_results(const OpDef& op, const Attrs& attrs,
                                      std::span<const TensorInfo* const> inputs,
                                      const PlanEnvironment* environment) {
  std::vector<TensorInfo> results = infer_outputs(op, attrs, inputs);
  if (op.refine != nullptr && environment != nullptr) {
    results.clear();
    InferContext refined({op, attrs, inputs}, results);
    op.refine(refined, *environment);
  }
  if (op.traits.returns_variable) results.erase(results.begin());
  for (const int index : updated_inputs(op, attrs, static_cast<int>(inputs.size()))) {
    results.push_back({.dtype = inputs[index]->dtype, .shape = inputs[index]->shape});
  }
  return results;
}

std::vector<int> updated_inputs(const Instr& instr) {
  return updated_inputs(*instr.op, *instr.attrs, static_cast<int>(instr.inputs.size()));
}

}  // namespace kiln
