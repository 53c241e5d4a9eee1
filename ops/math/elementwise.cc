#include "ops/math/elementwise.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/own_gradient.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// How much faster a loop of ops/kernels is than a portable one, roughly.
constexpr float kVectorGain = 6;

const ElementwiseOp& row_of(const OpDef& op) {
  return std::any_cast<const ElementwiseOp&>(op.data);
}

int input_count(const ElementwiseOp& op) {
  return op.loops.arity - (op.parameter.name != nullptr ? 1 : 0);
}

void infer_elementwise(InferContext& context) {
  const ElementwiseOp& op = row_of(context.op());
  if (op.parameter.name != nullptr) context.attrs().get_float(op.parameter.name);
  Shape shape = context.shape(0);
  for (int i = 1; i < context.input_count(); ++i) {
    shape = op.broadcasts ? broadcast_shapes(shape, context.shape(i))
                          : merge_shapes(shape, context.shape(i), "the shapes of the inputs");
  }
  const DType dtype = context.dtype(context.input_count() - 1);
  context.add_output(op.loops.gives_bool ? DType::kBool : dtype, shape);
}

Kernel prepare_elementwise(PrepareContext& context) {
  const ProgramStep step = make_step(row_of(context.op()), context.dtype(context.input_count() - 1),
                                     context.output_dtype(0), context.attrs());
  return prepare_program(context, {&step, 1});
}

// The shape that all inputs but one broadcast to.
Shape shape_of_others(const GradientContext& context, int input) {
  Shape shape;
  for (int i = 0; i < context.input_count(); ++i) {
    if (i != input) shape = broadcast_shapes(shape, context.input(i).shape());
  }
  return shape;
}

void differentiate_elementwise(GradientContext& context) {
  const ElementwiseOp& op = row_of(op_differentiated_as(context));
  const Backward backward = {.x = context.input(0),
                             .y = context.input_count() > 1 ? context.input(1) : Output(),
                             .result = context.output(),
                             .grad = context.grad(),
                             .attrs = context.attrs()};
  for (int i = 0; i < context.input_count(); ++i) {
    if (!context.needs(i) || op.partials[i] == nullptr) continue;
    const Output gradient = op.partials[i](backward);
    context.set(i, op.broadcasts
                       ? unbroadcast(gradient, context.input(i), shape_of_others(context, i))
                       : gradient);
  }
}

}  // namespace

OpDef define_elementwise(const ElementwiseOp& op) {
  const bool only_bool = op.loops.dtypes.bits == DTypeSet::of({DType::kBool}).bits;
  const Param param = only_bool ? input(DType::kBool) : input("T", op.loops.dtypes);
  const bool has_gradient = op.partials[0] != nullptr || op.partials[1] != nullptr;
  Attrs defaults;
  if (op.parameter.name != nullptr) defaults.set(op.parameter.name, op.parameter.default_value);
  return {.name = op.name,
          .inputs = std::vector<Param>(input_count(op), param),
          .defaults = std::move(defaults),
          .traits = {.elementwise = true},
          .infer = infer_elementwise,
          .prepare = prepare_elementwise,
          .gradient = has_gradient ? GradientRule(differentiate_elementwise) : kNoGradient,
          .rewrites = {.simplify = op.simplify, .fuse_chains = fuse_chains},
          .data = op};
}

void register_elementwise(OpRegistry& registry, std::span<const ElementwiseOp> table) {
  for (const ElementwiseOp& op : table) {
    OpDef definition = registry.add(define_elementwise(op));
    if (op.alias == nullptr) continue;
    definition.name = op.alias;
    registry.add(std::move(definition));
  }
}

const ElementwiseOp* as_elementwise(const OpDef& op) {
  return std::any_cast<ElementwiseOp>(&op.data);
}

ProgramStep make_step(const ElementwiseOp& op, DType last_input, DType result, const Attrs& attrs) {
  ProgramStep step = {.arity = input_count(op), .dtype = result, .cycles = op.cycles};
  if (op.choose_loop != nullptr) {
    step.loop = op.choose_loop(last_input, attrs);
  } else if (op.fast != nullptr && last_input == DType::kFloat32) {
    step.loop = kernels::table<kernels::ElementwiseKernels>().*op.fast;
    step.cycles /= kVectorGain;
  } else {
    step.loop = op.loops.for_dtype(last_input);
  }
  if (op.parameter.name != nullptr) {
    step.has_parameter = true;
    if (last_input == DType::kFloat32) {
      step.parameter.as_float = attrs.get_float(op.parameter.name);
    } else {
      step.parameter.as_double = attrs.get_float(op.parameter.name);
    }
  }
  return step;
}

bool is_filled_with(const Value& value, double number) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr) return false;
  return dispatch<kAllDTypes>(tensor->dtype(), [&]<class T>() {
    const auto* elements = static_cast<const T*>(tensor->data());
    return std::all_of(elements, elements + tensor->num_elements(), [number](T element) {
      const auto real = static_cast<double>(element);
      return real == number &&
             (std::is_integral_v<T> || std::signbit(real) == std::signbit(number));
    });
  });
}

bool replace_result(Rewriter& rewriter, const Instr& instr, Value* value) {
  if (value->shape() != instr.outputs[0]->shape()) return false;
  rewriter.replace(instr.outputs[0], value);
  return true;
}

Output add_elementwise(std::string_view type, std::initializer_list<const Operand*> inputs,
                       const ops::OpOptions& options, Location where,
                       std::string_view default_name) {
  OperandList list(std::initializer_list<Operand>{});
  for (const Operand* operand : inputs) list.push_back(*operand);
  return add_tensor(type, list, {}, options.name.empty() ? default_name : options.name, where);
}

}  // namespace kiln
