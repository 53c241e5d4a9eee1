#include "runtime/plan/verifier.h"

#include <absl/hash/hash.h>

#include <cstdlib>

#include "runtime/base/sanitizers.h"
#include "runtime/plan/printer.h"

namespace kiln {
namespace {

template <class... Parts>
void expect(bool condition, const Instr& instr, const Parts&... fault) {
  if (!condition) throw InternalError(cat("`", print_instr(instr), "` ", fault...));
}

std::size_t hash_of_types(const Instr& instr) {
  std::size_t hash = absl::HashOf(instr.op, instr.attrs, instr.inputs);
  for (const Value* output : instr.outputs) {
    const Shape& shape = output->shape();
    hash = absl::HashOf(hash, output->dtype(), shape.rank());
    for (const std::int64_t size : shape) hash = absl::HashOf(hash, size);
  }
  return hash;
}

}  // namespace

bool plans_are_verified() {
  static const bool verified = kIsSanitized || std::getenv("KILN_VERIFY_PLANS") != nullptr;
  return verified;
}

void Verifier::verify(const Program& program) {
  if (program.order().empty() || program.order().back() != &program.end()) {
    throw InternalError("the order does not end with the results");
  }
  seen_.assign(program.instr_count(), false);
  uses_.assign(program.value_count(), 0);
  typed_as_.resize(program.instr_count());
  for (const Instr* instr : program.order()) {
    check_links(*instr);
    check_types(*instr);
  }
  for (const Instr* instr : program.order()) {
    for (const auto* values : {&instr->inputs, &instr->outputs}) {
      for (const Value* value : *values) {
        expect(value->uses == uses_[value->id], *instr, "has %", value->id, ", which counts ",
               value->uses, " uses but has ", uses_[value->id]);
      }
    }
  }
}

void Verifier::check_links(const Instr& instr) {
  expect(!instr.dead, instr, "is dead, but still in the order");
  expect(!seen_[instr.id], instr, "is in the order twice");
  for (const auto values : instr.prerequisites()) {
    for (const Value* value : values) {
      expect(value->producer == nullptr || seen_[value->producer->id], instr, "needs %", value->id,
             ", which is not computed before it");
    }
  }
  for (const Value* input : instr.inputs) {
    expect(input->replacement == nullptr, instr, "takes %", input->id, ", which was replaced");
    expect(input->dtype() != DType::kInvalid, instr, "takes the token %", input->id, " as data");
    ++uses_[input->id];
  }
  expect(!instr.outputs.empty(), instr, "has neither an output nor a token");
  for (int i = 0; i < std::ssize(instr.outputs); ++i) {
    const Value& output = *instr.outputs[i];
    // hoist_invariants may have taken one of several outputs away from its instruction.
    const bool is_hoisted = output.producer == nullptr && output.invariant;
    expect(is_hoisted || (output.producer == &instr && output.index == i), instr, "gives %",
           output.id, ", which names another producer");
  }
  seen_[instr.id] = true;
}

void Verifier::check_types(const Instr& instr) {
  const OpDef& op = *instr.op;
  // The outputs of a branch or a loop depend on what the run needs of it. A user's shape rule is
  // not called more often than it would be anyway.
  if (op.infer == nullptr || op.traits.has_regions || op.traits.is_custom) return;
  const std::size_t hash = hash_of_types(instr);
  if (typed_as_[instr.id] == hash) return;
  std::vector<const TensorInfo*> inputs;
  inputs.reserve(instr.inputs.size());
  for (const Value* input : instr.inputs) inputs.push_back(&input->info());
  std::vector<TensorInfo> expected;
  try {
    expected = infer_results(op, *instr.attrs, inputs);
  } catch (const InvalidArgumentError& error) {
    expect(false, instr, "is refused by its op: ", error.what());
  }
  if (expected.empty()) expected.emplace_back();  // A token.
  expect(expected.size() == instr.outputs.size(), instr, "should have ", expected.size(),
         " outputs");
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Value& output = *instr.outputs[i];
    expect(
        output.dtype() == expected[i].dtype && output.shape().is_compatible_with(expected[i].shape),
        instr, "should give ", expected[i].dtype, " ", expected[i].shape, " as output ", i);
  }
  typed_as_[instr.id] = hash;
}

}  // namespace kiln
