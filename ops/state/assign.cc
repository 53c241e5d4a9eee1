// Writing a variable: Assign, AssignAdd, AssignSub and their twins for resource variables.
#include <cstdint>

#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/state/state_ops.h"

namespace kiln {
namespace {

constexpr DTypeSet kSummable = kNumbers | kComplexes;

void infer_assign(InferContext& context) {
  const bool validate = context.attrs().get_bool("validate_shape");
  context.add_output(context.dtype(0),
                     validate ? merge_shapes(context.shape(0), context.shape(1),
                                             "the shapes of the variable and of its new value")
                              : context.shape(1));
}

void infer_assign_resource(InferContext& context) {
  if (context.attrs().has("validate_shape") && context.attrs().get_bool("validate_shape")) {
    merge_shapes(context.shape(0), context.shape(1),
                 "the shapes of the variable and of its new value");
  }
}

void infer_accumulate(InferContext& context) {
  const Shape shape =
      merge_shapes(context.shape(0), context.shape(1), "the shapes of the variable and the update");
  if (context.op().traits.returns_variable) context.add_output(context.dtype(0), shape);
}

template <bool kSubtract>
Kernel prepare_accumulate(PrepareContext& context) {
  const std::int64_t count = context.shape(0).num_elements();
  return dispatch<kSummable>(context.dtype(0), [count]<class T>() -> Kernel {
    return [count](RunContext& run) {
      auto* variable = run.variable<scalar::Wrapping<T>>(0);
      const auto* update = run.input<scalar::Wrapping<T>>(1);
      run.parallel_ranges(count, 1, [=](std::int64_t begin, std::int64_t end, int /*worker*/) {
        for (std::int64_t i = begin; i < end; ++i) {
          variable[i] = kSubtract ? variable[i] - update[i] : variable[i] + update[i];
        }
      });
    };
  });
}

void register_accumulate(OpRegistry& registry, const std::string& name, PrepareFn prepare) {
  registry.add({.name = name,
                .inputs = {input("T", kSummable).updated(), input("T", kSummable)},
                .defaults = {{"use_locking", false}},
                .traits = {.returns_variable = true},
                .infer = infer_accumulate,
                .prepare = prepare,
                .gradient = kNoGradient});
  registry.add({.name = name + "VariableOp",
                .inputs = {input("dtype", kSummable).updated(), input("dtype", kSummable)},
                .infer = infer_accumulate,
                .prepare = prepare,
                .gradient = kNoGradient});
}

}  // namespace

void register_assign_ops(OpRegistry& registry) {
  registry.add({.name = "Assign",
                .inputs = {input("T", kByteCopyable).used_as(Param::Use::kOverwritten),
                           input("T", kByteCopyable)},
                .attrs = {"validate_shape"},
                .defaults = {{"validate_shape", true}, {"use_locking", true}},
                .traits = {.returns_variable = true},
                .infer = infer_assign,
                .gradient = kNoGradient});
  registry.add({.name = "AssignVariableOp",
                .inputs = {input("dtype", kByteCopyable).used_as(Param::Use::kOverwritten),
                           input("dtype", kByteCopyable)},
                .attrs = {"validate_shape"},
                .infer = infer_assign_resource,
                .gradient = kNoGradient});
  register_accumulate(registry, "AssignAdd", prepare_accumulate<false>);
  register_accumulate(registry, "AssignSub", prepare_accumulate<true>);
}

namespace ops {

Output assign(const Variable& variable, const Operand& value, const AssignOptions& options,
              Location where) {
  return add_variable_update("Assign", "AssignVariableOp", {variable, value},
                             {{"validate_shape", options.validate_shape}}, options.name, where);
}

Output assign_add(const Variable& variable, const Operand& value, const OpOptions& options,
                  Location where) {
  return add_variable_update("AssignAdd", "AssignAddVariableOp", {variable, value}, {},
                             options.name, where);
}

Output assign_sub(const Variable& variable, const Operand& value, const OpOptions& options,
                  Location where) {
  return add_variable_update("AssignSub", "AssignSubVariableOp", {variable, value}, {},
                             options.name, where);
}

}  // namespace ops
}  // namespace kiln
