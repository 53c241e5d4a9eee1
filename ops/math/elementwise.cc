#include "ops/math/elementwise.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/own_gradient.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/kernels/isa.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// How much faster a loop of ops/kernels is than a portable one, roughly.
constexpr float kVectorGain = 6;
// How much slower a function of complex numbers is than one of real numbers, roughly.
constexpr float kComplexLoss = 4;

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
  const FormulaOperation operation =
      make_operation(row_of(context.op()), context.dtype(context.input_count() - 1),
                     context.output_dtype(0), context.attrs());
  return prepare_formula(context, {&operation, 1});
}

double elementwise_cost(const SizedContext& context) {
  return cost_per_element(row_of(context.op())) * known_elements(context.output_shape(0));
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

bool has_only(const Tensor& tensor, double number) {
  if (!kNumbersAndBool.contains(tensor.dtype())) return false;
  return dispatch<kNumbersAndBool>(tensor.dtype(), [&]<class T>() {
    return std::ranges::all_of(tensor.values<T>(), [number](T element) {
      const auto real = static_cast<double>(element);
      return real == number &&
             (std::is_integral_v<T> || std::signbit(real) == std::signbit(number));
    });
  });
}

}  // namespace

OpDef define_elementwise(const ElementwiseOp& op) {
  const DTypeSet dtypes =
      op.loops.dtypes | (op.complex.complex64 != nullptr ? kComplexes : DTypeSet());
  // TensorFlow gives the logical ops no type attribute.
  const Param param = dtypes == kBools ? input(DType::kBool) : input("T", dtypes);
  const bool has_gradient = op.partials[0] != nullptr || op.partials[1] != nullptr;
  std::vector<const char*> attrs;
  Attrs defaults;
  if (op.parameter.name != nullptr) {
    attrs.push_back(op.parameter.name);
    defaults.set(op.parameter.name, op.parameter.default_value);
  }
  return {
      .name = op.name,
      .inputs = std::vector<Param>(input_count(op), param),
      .attrs = std::move(attrs),
      .defaults = std::move(defaults),
      .traits = {.elementwise = true, .internal = op.name[0] == '_'},
      .infer = infer_elementwise,
      .prepare = prepare_elementwise,
      .cost = elementwise_cost,
      .gradient = has_gradient ? GradientRule(differentiate_elementwise) : kNoGradient,
      .rewrites = {.simplify = op.simplify, .recognize = op.recognize, .fuse_chains = fuse_chains},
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

double cost_per_element(const ElementwiseOp& op) {
  static_assert(kTranscendental / kArithmetic == kTranscendentalCost);
  return std::max(op.cycles / kArithmetic, 1.0F);
}

FormulaOperation make_operation(const ElementwiseOp& op, DType last_input, DType result,
                                const Attrs& attrs) {
  FormulaOperation operation = {.arity = input_count(op), .dtype = result, .cycles = op.cycles};
  if (op.choose_loop != nullptr) {
    operation.loop = op.choose_loop(last_input, attrs);
  } else if (op.fast != nullptr && last_input == DType::kFloat32) {
    operation.loop = kernels::table<kernels::ElementwiseKernels>().*op.fast;
    operation.cycles /= kVectorGain;
  } else if (op.complex.complex64 != nullptr && is_complex(last_input)) {
    operation.loop = last_input == DType::kComplex64 ? op.complex.complex64 : op.complex.complex128;
    operation.cycles *= kComplexLoss;
  } else {
    operation.loop = op.loops.for_dtype(last_input);
  }
  if (op.parameter.name != nullptr) {
    operation.has_parameter = true;
    const float value = attrs.get_float(op.parameter.name);
    if (last_input == DType::kFloat32) {
      operation.parameter.as_float = value;
    } else if (last_input == DType::kFloat64) {
      operation.parameter.as_double = value;
    } else {
      throw_unsupported_dtype(last_input, kFloats);
    }
  }
  return operation;
}

bool is_filled_with(Rewriter& rewriter, const Value& value, double number) {
  return rewriter.test_constant(&value, has_only, number);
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
