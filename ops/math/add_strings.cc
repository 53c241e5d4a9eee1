#include "ops/math/add_strings.h"

#include <algorithm>

#include "ops/common/builder.h"
#include "ops/common/operand_access.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

void expand_string_sum(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Shape& shape = instr.outputs[0]->shape();
  Value* sizes = rewriter.sizes(shape.dims());
  Value* left = rewriter.add("BroadcastTo", {instr.inputs[0], sizes});
  Value* right = rewriter.add("BroadcastTo", {instr.inputs[1], sizes});
  rewriter.replace(instr.outputs[0], rewriter.add("_AddStrings", {left, right}));
}

Kernel prepare_string_sum(PrepareContext& context) {
  return [count = context.shape(0).num_elements()](RunContext& run) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::string_view left = run.input<std::string_view>(0)[i];
      const std::string_view right = run.input<std::string_view>(1)[i];
      const std::span<char> sum = run.keep_bytes(left.size() + right.size());
      std::ranges::copy(right, std::ranges::copy(left, sum.begin()).out);
      run.output<std::string_view>(0)[i] = {sum.data(), sum.size()};
    }
  };
}

}  // namespace

void accept_strings(OpDef& add) {
  for (Param& param : add.inputs) param.dtypes = param.dtypes | kStrings;
  add.rewrites.expand = expand_string_sum;
  add.rewrites.expand_for = kStrings;
}

std::string_view addition_of(const Operand& x, const Operand& y, Location where) {
  bool has_strings = false;
  check_call("AddV2", where, [&] {
    has_strings = OperandAccess::fixed_dtype(x) == DType::kString ||
                  OperandAccess::fixed_dtype(y) == DType::kString;
  });
  return has_strings ? "Add" : "AddV2";
}

void register_string_sum_op(OpRegistry& registry) {
  registry.add({.name = "_AddStrings",
                .inputs = {input(DType::kString), input(DType::kString)},
                .traits = {.internal = true},
                .infer = infer_like_first_input,
                .prepare = prepare_string_sum});
}

}  // namespace kiln
