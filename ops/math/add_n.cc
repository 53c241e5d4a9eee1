// AddN: the sum of any number of tensors of one shape.
#include <vector>

#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/math/add_parts.h"
#include "ops/math/elementwise.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

void infer_add_n(InferContext& context) {
  Shape shape = context.shape(0);
  for (int i = 1; i < context.input_count(); ++i) {
    shape = merge_shapes(shape, context.shape(i), "the shapes of the inputs");
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_add_n(PrepareContext& context) {
  const int count = context.input_count();
  if (count == 1) return prepare_view(context);
  const DType dtype = context.dtype(0);
  std::vector<FormulaOperation> formula(count - 1,
                                        make_operation(addition(), dtype, dtype, context.attrs()));
  // Each addition after the first adds the next input to the sum so far.
  for (int i = 1; i < count - 1; ++i) formula[i].operands = {count + i - 1, i + 1};
  return prepare_formula(context, formula);
}

double add_n_cost(const SizedContext& context) {
  return (context.input_count() - 1) * known_elements(context.output_shape(0));
}

void differentiate_add_n(GradientContext& context) {
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i)) context.set(i, context.grad());
  }
}

void simplify_add_n(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (instr.inputs.size() == 1) {
    replace_result(rewriter, instr, instr.inputs[0]);
  } else {
    add_parts_in_place(rewriter, instr);
  }
}

}  // namespace

void register_add_n_op(OpRegistry& registry) {
  registry.add({.name = "AddN",
                .inputs = {input_list("T", "N", kNumbers | kComplexes)},
                .traits = {.elementwise = true, .accumulates = true},
                .infer = infer_add_n,
                .prepare = prepare_add_n,
                .cost = add_n_cost,
                .gradient = differentiate_add_n,
                .rewrites = {.simplify = simplify_add_n, .fuse_chains = fuse_chains}});
}

namespace ops {

Output add_n(const OperandList& inputs, const OpOptions& options, Location where) {
  return add_tensor("AddN", inputs, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
