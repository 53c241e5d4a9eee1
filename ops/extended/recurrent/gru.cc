// GRUBlockCell and its gradient op, which expand into products and elementwise ops. The formulas
// are at gru_block_cell() in kiln/ops/recurrent.h.
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/recurrent.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/extended/common/expansion.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// The cell takes the first six, and gives r, u, c and h.
enum GruInput : std::uint8_t {
  kGruX,
  kGruHPrev,
  kGruWru,
  kGruWc,
  kGruBru,
  kGruBc,
  kGruR,
  kGruU,
  kGruC,
  kGruHGradient,
};

// Checks all inputs.
Shape gru_state_shape(const OpContext& context) {
  const Shape x = with_rank(context.shape(kGruX), 2, "x");
  const std::int64_t width = with_rank(context.shape(kGruWc), 2, "w_c")[1];
  Shape state = merge_shapes(context.shape(kGruHPrev), {x[0], width},
                             "the shape of h_prev, and [batch, units],");
  const std::int64_t depth = add_dims(x[1], state[1]);
  const std::int64_t gates = multiply_dims(2, state[1]);
  merge_shapes(context.shape(kGruWru), {depth, gates},
               "the shape of w_ru, and [inputs + units, 2 * units],");
  merge_shapes(context.shape(kGruWc), {depth, state[1]},
               "the shape of w_c, and [inputs + units, units],");
  merge_shapes(context.shape(kGruBru), {gates}, "the shape of b_ru, and [2 * units],");
  merge_shapes(context.shape(kGruBc), {state[1]}, "the shape of b_c, and [units],");
  for (int index = kGruR; index < context.input_count(); ++index) {
    state =
        merge_shapes(state, context.shape(index), cat("the shapes of h_prev and input ", index));
  }
  return state;
}

void infer_gru(InferContext& context) {
  const Shape state = gru_state_shape(context);
  for (int i = 0; i < 4; ++i) context.add_output(context.dtype(0), state);
}

void infer_gru_grad(InferContext& context) {
  const Shape state = gru_state_shape(context);
  for (const std::int64_t width :
       {context.shape(kGruX)[1], state[1], state[1], multiply_dims(2, state[1])}) {
    context.add_output(context.dtype(0), {state[0], width});
  }
}

double gru_cost(const SizedContext& context) {
  return kMultiplyAddCost * known_elements({context.shape(kGruX)[0]}) * 3 *
         known_elements(context.shape(kGruWc));
}

void expand_gru(Rewriter& rewriter, Instr& instr) {
  const std::vector<Value*> in = instr.inputs;
  const std::int64_t units = in[kGruHPrev]->shape()[1];
  const auto dense = [&](Value* state, GruInput weights, GruInput bias) {
    Value* both = concatenated(rewriter, {in[kGruX], state}, 1);
    return rewriter.add("BiasAdd", {rewriter.add("MatMul", {both, in[weights]}), in[bias]});
  };
  Value* gates = rewriter.add("Sigmoid", {dense(in[kGruHPrev], kGruWru, kGruBru)});
  Value* r = sliced(rewriter, gates, 1, 0, units);
  Value* u = sliced(rewriter, gates, 1, units, units);
  Value* c = rewriter.add("Tanh", {dense(rewriter.add("Mul", {in[kGruHPrev], r}), kGruWc, kGruBc)});
  Value* kept = rewriter.add("Mul", {u, rewriter.add("Sub", {in[kGruHPrev], c})});
  replace_outputs(rewriter, instr, {r, u, c, rewriter.add("AddV2", {kept, c})});
}

// Gives the gradients of x, of h_prev, and of the two products.
void expand_gru_grad(Rewriter& rewriter, Instr& instr) {
  const std::vector<Value*> in = instr.inputs;
  const std::int64_t inputs = in[kGruX]->shape()[1];
  const std::int64_t units = in[kGruHPrev]->shape()[1];
  const auto mul = [&](Value* a, Value* b) { return rewriter.add("Mul", {a, b}); };
  const auto add = [&](Value* a, Value* b) { return rewriter.add("AddV2", {a, b}); };
  const auto sub = [&](Value* a, Value* b) { return rewriter.add("Sub", {a, b}); };
  const auto back_through = [&](Value* gradient, GruInput weights) {
    return rewriter.add("MatMul", {gradient, in[weights]}, {{"transpose_b", true}});
  };
  const auto x_part = [&](Value* both) { return sliced(rewriter, both, 1, 0, inputs); };
  const auto h_part = [&](Value* both) { return sliced(rewriter, both, 1, inputs, units); };

  Value* d_h = in[kGruHGradient];
  Value* one = scalar_constant(rewriter, 1, DType::kFloat32);
  Value* d_c = rewriter.add("TanhGrad", {in[kGruC], mul(d_h, sub(one, in[kGruU]))});
  Value* from_c = back_through(d_c, kGruWc);
  Value* d_reset = h_part(from_c);
  Value* d_r = rewriter.add("SigmoidGrad", {in[kGruR], mul(d_reset, in[kGruHPrev])});
  Value* d_u = rewriter.add("SigmoidGrad", {in[kGruU], mul(d_h, sub(in[kGruHPrev], in[kGruC]))});
  Value* d_gates = concatenated(rewriter, {d_r, d_u}, 1);
  Value* from_gates = back_through(d_gates, kGruWru);
  Value* d_h_prev = add(add(h_part(from_gates), mul(d_reset, in[kGruR])), mul(d_h, in[kGruU]));
  replace_outputs(rewriter, instr,
                  {add(x_part(from_gates), x_part(from_c)), d_h_prev, d_c, d_gates});
}

// As in TensorFlow, the gradient comes only through h.
void gru_gradient(GradientContext& context) {
  std::vector<Output> inputs = context.op().inputs();
  inputs.insert(inputs.end(),
                {context.output(0), context.output(1), context.output(2), context.grad(3)});
  const Operation node = add_op("GRUBlockCellGrad", inputs, {}, {}, Location::here());
  for (const int index : {kGruX, kGruHPrev}) {
    if (context.needs(index)) context.set(index, node.output(index));
  }
  const auto set_dense = [&](GruInput weights, GruInput bias, const Output& gradient) {
    if (context.needs(bias)) context.set(bias, add_tensor("BiasAddGrad", {gradient}));
    if (!context.needs(weights)) return;
    const Output state = weights == kGruWc ? inputs[kGruHPrev] * inputs[kGruR] : inputs[kGruHPrev];
    context.set(weights, add_tensor("MatMul", {ops::concat({inputs[kGruX], state}, 1), gradient},
                                    {{"transpose_a", true}}));
  };
  set_dense(kGruWc, kGruBc, node.output(2));
  set_dense(kGruWru, kGruBru, node.output(3));
}

}  // namespace

void register_gru_ops(OpRegistry& registry) {
  const Param tensor = input("T", DTypeSet::of({DType::kFloat32}));
  registry.add({.name = "GRUBlockCell",
                .inputs = std::vector<Param>(kGruBc + 1, tensor),
                .infer = infer_gru,
                .cost = gru_cost,
                .gradient = gru_gradient,
                .rewrites = {.expand = expand_gru}});
  registry.add({.name = "GRUBlockCellGrad",
                .inputs = std::vector<Param>(kGruHGradient + 1, tensor),
                .infer = infer_gru_grad,
                .cost = gru_cost,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_gru_grad}});
}

namespace ops {

Output gru_block_cell(const Operand& x, const Operand& h_prev, const Operand& w_ru,
                      const Operand& w_c, const Operand& b_ru, const Operand& b_c,
                      const OpOptions& options, Location where) {
  return add_op("GRUBlockCell", {x, h_prev, w_ru, w_c, b_ru, b_c}, {}, options.name, where)
      .output(3);
}

}  // namespace ops
}  // namespace kiln
