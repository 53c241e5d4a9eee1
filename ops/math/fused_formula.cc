#include "ops/math/fused_formula.h"

#include <bit>
#include <memory>

#include "ops/common/chain_attr.h"
#include "ops/common/cost_rules.h"
#include "runtime/op/key.h"

namespace kiln {
namespace {

std::shared_ptr<const FusedFormula> formula_of(const OpContext& context) {
  return context.attrs().get_object<FusedFormula>(FusedFormula::kName);
}

void infer_chain(InferContext& context) {
  context.add_output(formula_of(context)->operations().back().dtype,
                     context.attrs().get_shape("shape"));
}

Kernel prepare_chain(PrepareContext& context) {
  return prepare_formula(context, formula_of(context)->operations());
}

double chain_cost(const SizedContext& context) {
  return formula_of(context)->element_cost() * known_elements(context.output_shape(0));
}

}  // namespace

void FusedFormula::reserve(std::size_t operations) {
  operations_.reserve(operations);
  types_.reserve(operations);
}

void FusedFormula::append(const ElementwiseOp& op, const FormulaOperation& operation) {
  operations_.push_back(operation);
  types_.push_back(op.name);
  element_cost_ += cost_per_element(op);
}

void FusedFormula::append_key(std::string& key) const {
  kiln::append_key(key, std::ssize(operations_));
  for (const auto& [loop, arity, operands, dtype, cycles, has_parameter, parameter] : operations_) {
    kiln::append_key(key, std::bit_cast<std::intptr_t>(loop));
    kiln::append_key(key, static_cast<std::int64_t>(dtype));
    kiln::append_key(key, arity);
    for (int k = 0; k < arity; ++k) kiln::append_key(key, operands[k]);
    key.append(reinterpret_cast<const char*>(&parameter), has_parameter ? sizeof(parameter) : 0);
  }
  // Two ops may have one loop, and describe() must still name the right one.
  for (const char* type : types_) kiln::append_key(key, std::bit_cast<std::intptr_t>(type));
}

std::size_t FusedFormula::bytes() const {
  return sizeof(*this) + (operations_.size() * (sizeof(FormulaOperation) + sizeof(const char*)));
}

std::string FusedFormula::describe() const { return describe_operations(types_); }

void register_fused_elementwise_op(OpRegistry& registry) {
  registry.add({.name = "_FusedElementwise",
                .inputs = {mixed_list("T", kByteCopyable)},
                .traits = {.elementwise = true, .internal = true},
                .infer = infer_chain,
                .prepare = prepare_chain,
                .cost = chain_cost,
                .gradient = kNoGradient});
}

}  // namespace kiln
