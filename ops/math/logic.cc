// Comparisons, logic, and choosing between two tensors.
#include <algorithm>
#include <utility>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/math/elementwise.h"
#include "ops/patterns/patterns.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

constexpr DTypeSet kComparable = kNumbersAndBool | kComplexes | kQuantized | kStrings;

constexpr ElementwiseOp kEqualities[] = {
    {.name = "Equal",
     .loops = loops<kComparable>([]<class T>(T x, T y) -> bool { return x == y; }),
     .fast = &Fast::equal},
    {.name = "NotEqual",
     .loops = loops<kComparable>([]<class T>(T x, T y) -> bool { return x != y; }),
     .fast = &Fast::not_equal},
};

constexpr ElementwiseOp kLogicOps[] = {
    {.name = "Less",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> bool { return x < y; }),
     .fast = &Fast::less},
    {.name = "LessEqual",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> bool { return x <= y; }),
     .fast = &Fast::less_equal},
    {.name = "Greater",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> bool { return x > y; }),
     .fast = &Fast::greater},
    {.name = "GreaterEqual",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> bool { return x >= y; }),
     .fast = &Fast::greater_equal},
    {.name = "LogicalAnd",
     .loops = loops<kBools>([]<class T>(T x, T y) -> bool { return x && y; })},
    {.name = "LogicalOr", .loops = loops<kBools>([]<class T>(T x, T y) -> bool { return x || y; })},
    {.name = "LogicalNot", .loops = loops<kBools>([]<class T>(T x) -> bool { return !x; })},
};

bool can_broadcast(const Shape& x, const Shape& y) {
  for (int axis = -1; -axis <= std::min(x.rank(), y.rank()); --axis) {
    if (x[axis] != y[axis] && x[axis] != 1 && y[axis] != 1) return false;
  }
  return true;
}

// With incompatible_shape_error=false, as in TensorFlow 2's `==`, shapes that do not broadcast are
// no error: the result is then a scalar that says "not equal".
void infer_equality(InferContext& context) {
  const Shape& x = context.shape(0);
  const Shape& y = context.shape(1);
  const Attrs& attrs = context.attrs();
  const bool is_lenient =
      attrs.has("incompatible_shape_error") && !attrs.get_bool("incompatible_shape_error");
  const bool is_known =
      (x.is_fully_defined() && y.is_fully_defined()) || x.rank() == 0 || y.rank() == 0;
  if (is_lenient && !is_known) {
    context.add_output(DType::kBool, Shape::unknown());
  } else if (is_lenient && !can_broadcast(x, y)) {
    context.add_constant_output(Tensor::scalar(context.op().name == "NotEqual"));
  } else {
    context.add_output(DType::kBool, broadcast_shapes(x, y));
  }
}

struct Choose {
  template <class T>
  T operator()(bool condition, T x, T y) const {
    return condition ? x : y;
  }
};

kernels::Loop select_loop(DType dtype) {
  return dispatch<kByteCopyable>(
      dtype, []<class T>() -> kernels::Loop { return portable_loop<Choose, bool, T, T>; });
}

void simplify_select(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (is_filled_with(rewriter, *instr.inputs[0], 1)) {
    replace_result(rewriter, instr, instr.inputs[1]);
  } else if (is_filled_with(rewriter, *instr.inputs[0], 0)) {
    replace_result(rewriter, instr, instr.inputs[2]);
  }
}

constexpr ElementwiseOp kSelectV2 = {
    .name = "SelectV2",
    .loops = {.dtypes = kByteCopyable, .arity = 3, .for_dtype = select_loop},
    .fast = &Fast::select,
    .partials = {nullptr, [](const Backward& b) { return ops::where(b.x, b.grad, 0); },
                 [](const Backward& b) { return ops::where(b.x, 0, b.grad); }},
    .simplify = simplify_select,
    .recognize = recognize_activation};

// Select is the older form of SelectV2. It does not broadcast, but a vector of conditions chooses
// whole rows.
void infer_select(InferContext& context) {
  const Shape& condition = context.shape(0);
  Shape shape = merge_shapes(context.shape(1), context.shape(2), "the shapes of the two choices");
  if (condition.rank() > 1) {
    shape = merge_shapes(shape, condition, "the shapes of the choices and the condition");
  } else if (condition.rank() == 1 && shape.has_rank()) {
    require_min_rank(shape, 1, "the choices for a vector of conditions");
    shape.set(0, merge_dims(shape[0], condition[0], "the numbers of rows and of conditions"));
  }
  context.add_output(context.dtype(1), shape);
}

void expand_select(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  std::vector<Value*> inputs = instr.inputs;
  const Shape& shape = instr.outputs[0]->shape();
  if (inputs[0]->shape().rank() == 1 && shape.rank() > 1) {
    std::vector<std::int64_t> column(shape.rank(), 1);
    column[0] = shape[0];
    inputs[0] = rewriter.add("Reshape", {inputs[0], rewriter.sizes(column)});
  }
  rewriter.replace(instr.outputs[0], rewriter.add("SelectV2", inputs));
}

void differentiate_select(GradientContext& context) {
  const Output zeros = ops::zeros_like(context.grad());
  if (context.needs(1)) context.set(1, ops::select(context.input(0), context.grad(), zeros));
  if (context.needs(2)) context.set(2, ops::select(context.input(0), zeros, context.grad()));
}

}  // namespace

void register_logic_ops(OpRegistry& registry) {
  register_elementwise(registry, kLogicOps);
  for (const ElementwiseOp& op : kEqualities) {
    OpDef equality = define_elementwise(op);
    equality.attrs = {"incompatible_shape_error"};
    equality.infer = infer_equality;
    registry.add(std::move(equality));
  }
  OpDef select = define_elementwise(kSelectV2);
  select.inputs[0] = input(DType::kBool);
  registry.add({.name = "Select",
                .inputs = select.inputs,
                .infer = infer_select,
                .gradient = differentiate_select,
                .rewrites = {.expand = expand_select}});
  registry.add(std::move(select));
}

namespace ops {

Output equal(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Equal", {&x, &y}, options, where);
}

Output not_equal(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("NotEqual", {&x, &y}, options, where);
}

Output less(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Less", {&x, &y}, options, where);
}

Output less_equal(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("LessEqual", {&x, &y}, options, where);
}

Output greater(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Greater", {&x, &y}, options, where);
}

Output greater_equal(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("GreaterEqual", {&x, &y}, options, where);
}

Output logical_and(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("LogicalAnd", {&x, &y}, options, where);
}

Output logical_or(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("LogicalOr", {&x, &y}, options, where);
}

Output logical_not(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("LogicalNot", {&x}, options, where);
}

Output logical_xor(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  const Composite composite("LogicalXor", {x, y}, options.name, where);
  const Output first = composite.tensor(x);
  const Output second = composite.tensor(y);
  return composite.result((first | second) & ~(first & second));
}

Output where(const Operand& condition, const Operand& x, const Operand& y, const OpOptions& options,
             Location where) {
  return add_elementwise("SelectV2", {&condition, &x, &y}, options, where);
}

Output select(const Operand& condition, const Operand& x, const Operand& y,
              const OpOptions& options, Location where) {
  return add_elementwise("Select", {&condition, &x, &y}, options, where);
}

}  // namespace ops
}  // namespace kiln
