// LSTMBlockCell, which takes one step; BlockLSTM and BlockLSTMV2, which take many; and their
// gradient ops. V2 has the forget gate before the cell's input, and no forget bias. The steps are
// taken in lstm_steps.cc.

#include <string>
#include <utility>
#include <vector>

#include "kiln/ops/array.h"
#include "kiln/ops/recurrent.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/extended/common/expansion.h"
#include "ops/extended/recurrent/lstm_steps.h"
#include "ops/math/matmul_kernel.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// A cell's inputs. An op that takes many steps has seq_len_max before them. A gradient op goes on
// with the results (a cell's without h), and then the gradients of cs and h.
enum LstmOperand : std::uint8_t { kX, kCsPrev, kHPrev, kW, kWci, kWcf, kWco, kB, kOperandCount };

bool takes_many_steps(std::string_view type) { return type.starts_with("Block"); }

struct LstmShapes {
  Shape x;
  Shape state;
  Shape w;
  Shape result;
};

LstmShapes lstm_shapes(const OpContext& context) {
  const int first = takes_many_steps(context.op().name) ? 1 : 0;
  const auto shape = [&](int operand) -> const Shape& { return context.shape(first + operand); };
  if (first > 0) with_rank(context.shape(0), 0, "seq_len_max");
  Shape x = with_rank(shape(kX), 2 + first, "x");
  Shape state = merge_shapes(with_rank(shape(kCsPrev), 2, "cs_prev"), shape(kHPrev),
                             "the shapes of cs_prev and h_prev");
  state.set(0, merge_dims(state[0], x[-2], "the batch sizes of cs_prev and x"));
  const std::int64_t gates = merge_dims(with_rank(shape(kW), 2, "w")[1],
                                        with_rank(shape(kB), 1, "b")[0], "the widths of w and b");
  if (state[1] == kAny && gates != kAny) state.set(1, gates / 4);
  const Shape w =
      merge_shapes({shape(kW)[0], gates}, {add_dims(x[-1], state[1]), multiply_dims(4, state[1])},
                   "the shape of w, and [inputs + units, 4 * units],");
  for (const int peephole : {kWci, kWcf, kWco}) {
    const bool is_sized = first > 0 || context.attrs().get_bool("use_peephole");
    merge_shapes(shape(peephole), {is_sized ? state[1] : kAny},
                 "the shape of a peephole's weights, and [units],");
  }
  Shape result = concat_shapes(sub_shape(x, 0, first), state);
  for (int index = first + kOperandCount; index < context.input_count(); ++index) {
    result = merge_shapes(result, context.shape(index),
                          cat("the shapes of the results and of input ", index));
  }
  return {x, state, w, result};
}

void infer_lstm(InferContext& context) {
  const Shape result = lstm_shapes(context).result;
  for (int i = 0; i < kLstmResultCount; ++i) context.add_output(context.dtype(1), result);
}

void infer_lstm_cell_grad(InferContext& context) {
  const LstmShapes shapes = lstm_shapes(context);
  for (const Shape& shape : {shapes.state, Shape{shapes.state[0], shapes.w[1]}, context.shape(kWci),
                             context.shape(kWcf), context.shape(kWco)}) {
    context.add_output(context.dtype(1), shape);
  }
}

void infer_block_lstm_grad(InferContext& context) {
  const LstmShapes shapes = lstm_shapes(context);
  const Shape units = {shapes.state[1]};
  for (const Shape& shape :
       {shapes.x, shapes.state, shapes.state, shapes.w, units, units, units, Shape{shapes.w[1]}}) {
    context.add_output(context.dtype(1), shape);
  }
}

double lstm_cost(const SizedContext& context) {
  const LstmShapes shapes = lstm_shapes(context);
  const int products = context.op().name.starts_with("BlockLSTMGrad") ? 2 : 1;
  return products * kMultiplyAddCost * known_elements(shapes.w) *
         known_elements(sub_shape(shapes.x, 0, shapes.x.rank() - 1));
}

// What the expansions share. They see a cell as a sequence of one step.
class LstmExpansion {
 public:
  LstmExpansion(Rewriter& rewriter, Instr& instr)
      : rewriter_(rewriter),
        instr_(instr),
        first_(takes_many_steps(instr.op->name) ? 1 : 0),
        time_(first_ > 0 ? operand(kX)->shape()[0] : 1),
        batch_(operand(kCsPrev)->shape()[0]),
        inputs_(operand(kX)->shape()[-1]),
        units_(operand(kCsPrev)->shape()[1]) {}

  void forward() const {
    Value* product = rewriter_.add("MatMul", {as_rows(operand(kX)), input_weights()});
    std::vector<Value*> inputs = steps_inputs(packed_state_weights(false));
    inputs.push_back(as_steps(rewriter_.add("BiasAdd", {product, operand(kB)})));
    inputs.push_back(operand(kHPrev));
    Attrs attrs = steps_attrs();
    attrs.set("cell_clip", instr_.attrs->get_float("cell_clip"));
    attrs.set("forget_bias", is_v2() ? 0.0F : instr_.attrs->get_float("forget_bias"));
    replace_outputs(rewriter_, instr_, rewriter_.add_outputs("_LstmSteps", inputs, attrs));
  }

  void cell_backward() const {
    const std::vector<Value*> back = steps_back();
    replace_outputs(rewriter_, instr_, {back[1], back[0], back[2], back[3], back[4]});
  }

  void block_backward() const {
    const std::vector<Value*> back = steps_back();
    Value* gates = as_rows(back[0]);
    const auto to_operand = [&](Value* gradients, Value* weights) {
      return rewriter_.add("MatMul", {gradients, weights}, {{"transpose_b", true}});
    };
    const auto to_weights = [&](Value* steps) {
      return rewriter_.add("MatMul", {as_rows(steps), gates}, {{"transpose_a", true}});
    };
    Value* h_prev_gradient =
        time_ == 0 ? rewriter_.add("ZerosLike", {operand(kHPrev)})
                   : to_operand(sliced(rewriter_, gates, 0, 0, batch_), state_weights());
    Value* all_h = concatenated(
        rewriter_, {reshaped(rewriter_, operand(kHPrev), {1, batch_, units_}), result(kLstmH)}, 0);
    Value* w_gradient = concatenated(
        rewriter_, {to_weights(used_x()), to_weights(sliced(rewriter_, all_h, 0, 0, time_))}, 0);
    replace_outputs(rewriter_, instr_,
                    {to_operand(gates, input_weights()), back[1], h_prev_gradient, w_gradient,
                     back[2], back[3], back[4], rewriter_.add("BiasAddGrad", {gates})});
  }

 private:
  bool is_v2() const { return instr_.op->name.ends_with("V2"); }
  Value* operand(int index) const { return instr_.inputs[first_ + index]; }
  Value* result(int index) const { return as_steps(operand(kOperandCount + index)); }
  Value* as_rows(Value* value) const {
    return reshaped(rewriter_, value, {multiply_dims(time_, batch_), value->shape()[-1]});
  }
  Value* as_steps(Value* value) const {
    return reshaped(rewriter_, value, {time_, batch_, value->shape()[-1]});
  }
  Value* input_weights() const { return sliced(rewriter_, operand(kW), 0, 0, inputs_); }
  Value* state_weights() const { return sliced(rewriter_, operand(kW), 0, inputs_, units_); }

  Value* packed_state_weights(bool transposed) const {
    Value* weights = state_weights();
    const std::int64_t depth = weights->shape()[transposed ? 1 : 0];
    const MatMulLayout layout({1, depth}, weights->shape(), false, transposed);
    return rewriter_.add("_PackMatrices", {weights},
                         {{"transposed", transposed}, {"floats", layout.packed_floats()}});
  }

  // x with zeros for the steps that are not taken, where it may hold anything.
  Value* used_x() const {
    const auto number = [&](std::int64_t n) { return rewriter_.constant(Tensor::scalar(n)); };
    Value* steps = rewriter_.add("Range", {number(0), number(time_), number(1)});
    Value* taken =
        rewriter_.add("Less", {reshaped(rewriter_, steps, {time_, 1, 1}), instr_.inputs[0]});
    return rewriter_.add("SelectV2",
                         {taken, operand(kX), scalar_constant(rewriter_, 0, DType::kFloat32)});
  }

  std::vector<Value*> steps_inputs(Value* weights) const {
    Value* length = first_ > 0 ? instr_.inputs[0] : scalar_constant(rewriter_, 1, DType::kInt64);
    return {length, operand(kCsPrev), weights, operand(kWci), operand(kWcf), operand(kWco)};
  }
  Attrs steps_attrs() const {
    return {{"use_peephole", instr_.attrs->get_bool("use_peephole")},
            {"forget_gate_first", is_v2()}};
  }

  std::vector<Value*> steps_back() const {
    // A single step multiplies nothing.
    std::vector<Value*> inputs = steps_inputs(
        time_ > 1 ? packed_state_weights(true) : rewriter_.constant(Tensor(DType::kFloat32, {0})));
    for (int index = 0; index < kLstmH; ++index) inputs.push_back(result(index));
    inputs.push_back(as_steps(instr_.inputs.end()[-2]));
    inputs.push_back(as_steps(instr_.inputs.back()));
    return rewriter_.add_outputs("_LstmStepsBack", inputs, steps_attrs());
  }

  Rewriter& rewriter_;
  Instr& instr_;
  int first_;
  std::int64_t time_;
  std::int64_t batch_;
  std::int64_t inputs_;
  std::int64_t units_;
};

template <void (LstmExpansion::*kExpand)() const>
void expand_lstm(Rewriter& rewriter, Instr& instr) {
  (LstmExpansion(rewriter, instr).*kExpand)();
}

// As in TensorFlow, the gradient comes only through cs and h.
Operation add_lstm_grad(GradientContext& context, const char* type, int results) {
  std::vector<Output> inputs = context.op().inputs();
  for (int index = 0; index < results; ++index) inputs.push_back(context.output(index));
  inputs.push_back(context.grad(kLstmCs));
  inputs.push_back(context.grad(kLstmH));
  return add_op(type, inputs, {{"use_peephole", context.attrs().get_bool("use_peephole")}}, {},
                Location::here());
}

void block_lstm_gradient(GradientContext& context) {
  const char* type = context.op().type() == "BlockLSTM" ? "BlockLSTMGrad" : "BlockLSTMGradV2";
  const Operation node = add_lstm_grad(context, type, kLstmResultCount);
  for (int operand = 0; operand < kOperandCount; ++operand) {
    if (context.needs(1 + operand)) context.set(1 + operand, node.output(operand));
  }
}

void lstm_cell_gradient(GradientContext& context) {
  const Operation node = add_lstm_grad(context, "LSTMBlockCellGrad", kLstmH);
  const Output gates = node.output(1);
  const auto set = [&](int operand, const Output& gradient) {
    if (context.needs(operand)) context.set(operand, gradient);
  };
  set(kCsPrev, node.output(0));
  for (const int peephole : {kWci, kWcf, kWco}) set(peephole, node.output(2 + peephole - kWci));
  if (context.needs(kX) || context.needs(kHPrev)) {
    const Output both = add_tensor("MatMul", {gates, context.input(kW)}, {{"transpose_b", true}});
    const std::vector<Output> parts = ops::split(
        both, {ops::shape(context.input(kX))[1], ops::shape(node.output(0))[1]}, {.axis = 1});
    set(kX, parts[0]);
    set(kHPrev, parts[1]);
  }
  if (context.needs(kW)) {
    const Output both = ops::concat({context.input(kX), context.input(kHPrev)}, 1);
    set(kW, add_tensor("MatMul", {both, gates}, {{"transpose_a", true}}));
  }
  if (context.needs(kB)) set(kB, add_tensor("BiasAddGrad", {gates}));
}

ops::LSTMState add_lstm(const char* type, OperandList inputs, const Operand& b,
                        const ops::LSTMOptions& options, Location where) {
  const Composite composite(type, inputs, where);
  if (options.peepholes) {
    inputs.push_back(options.peepholes->wci);
    inputs.push_back(options.peepholes->wcf);
    inputs.push_back(options.peepholes->wco);
  } else {
    // The op takes peepholes even if it does not use them.
    const Output quarters = ops::reshape(composite.tensor(b, DType::kFloat32), {4, -1});
    const Output unused = ops::zeros_like(quarters[0]);
    for (int i = 0; i < 3; ++i) inputs.push_back(unused);
  }
  inputs.push_back(b);
  const Operation node = add_op(type, inputs,
                                {{"forget_bias", options.forget_bias},
                                 {"cell_clip", options.cell_clip},
                                 {"use_peephole", options.peepholes.has_value()}},
                                options.name, where);
  return {.cs = node.output(kLstmCs), .h = node.output(kLstmH)};
}

}  // namespace

void register_lstm_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, int tensors, const Attrs& defaults, InferFn infer,
                       RewriteFn expand, GradientRule gradient) {
    OpDef op = {.name = name,
                .inputs = std::vector<Param>(tensors, input("T", DTypeSet::of({DType::kFloat32}))),
                .attrs = {"use_peephole"},
                .defaults = defaults,
                .infer = infer,
                .cost = lstm_cost,
                .gradient = gradient,
                .rewrites = {.expand = expand}};
    if (takes_many_steps(name)) op.inputs.insert(op.inputs.begin(), input(DType::kInt64));
    for (const char* attr : {"forget_bias", "cell_clip"}) {
      if (defaults.has(attr)) op.attrs.push_back(attr);
    }
    registry.add(std::move(op));
  };
  const Attrs first = {{"forget_bias", 1.0}, {"cell_clip", 3.0}, {"use_peephole", false}};
  const Attrs second = {{"cell_clip", 0.0}, {"use_peephole", false}};
  const RewriteFn forward = expand_lstm<&LstmExpansion::forward>;
  add("LSTMBlockCell", kOperandCount, first, infer_lstm, forward, lstm_cell_gradient);
  add("BlockLSTM", kOperandCount, first, infer_lstm, forward, block_lstm_gradient);
  add("BlockLSTMV2", kOperandCount, second, infer_lstm, forward, block_lstm_gradient);
  constexpr int kBlockGradTensors = int{kOperandCount} + kLstmResultCount + 2;
  add("LSTMBlockCellGrad", kBlockGradTensors - 1, {}, infer_lstm_cell_grad,
      expand_lstm<&LstmExpansion::cell_backward>, refuse_gradient);
  for (const char* name : {"BlockLSTMGrad", "BlockLSTMGradV2"}) {
    add(name, kBlockGradTensors, {}, infer_block_lstm_grad,
        expand_lstm<&LstmExpansion::block_backward>, refuse_gradient);
  }
}

namespace ops {

LSTMState lstm_block_cell(const Operand& x, const Operand& cs_prev, const Operand& h_prev,
                          const Operand& w, const Operand& b, const LSTMOptions& options,
                          Location where) {
  return add_lstm("LSTMBlockCell", {x, cs_prev, h_prev, w}, b, options, where);
}

LSTMState block_lstm(const Operand& seq_len_max, const Operand& x, const Operand& cs_prev,
                     const Operand& h_prev, const Operand& w, const Operand& b,
                     const LSTMOptions& options, Location where) {
  return add_lstm("BlockLSTM", {seq_len_max, x, cs_prev, h_prev, w}, b, options, where);
}

}  // namespace ops
}  // namespace kiln
