#include "runtime/plan/passes/defer.h"

#include <algorithm>

#include "runtime/exec/callee.h"
#include "runtime/exec/frame_context.h"
#include "runtime/op/key.h"
#include "runtime/op/signature.h"
#include "runtime/plan/invariance.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/passes/reshape.h"
#include "runtime/plan/preparation.h"
#include "runtime/plan/size_trace.h"

namespace kiln {
namespace {

struct Original : AttrObject {
  const OpDef* op = nullptr;
  Attrs attrs;
  std::vector<CalleeInput> inputs;  // Their infos are filled in at prepare, after all folding.

  std::size_t bytes() const override {
    return sizeof(Original) + attrs.bytes() + (inputs.capacity() * sizeof(CalleeInput));
  }
  std::string describe() const override { return op->name; }
};

void plan_original(Compilation& compilation, const Original& original, const Node* origin,
                   std::span<const TensorInfo> infos) {
  Program& program = compilation.program;
  std::vector<Value*> inputs;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const CalleeInput& input = original.inputs[i];
    inputs.push_back(program.add_input(infos[i], input.origin, input.identity, input.open));
  }
  for (Value* result :
       compilation.builder.add(*original.op, &original.attrs, std::move(inputs), {}, origin)) {
    if (result->producer != nullptr && result->producer->deferred &&
        result->producer->attrs->get_object<Original>("original")->op == original.op) {
      fail("the shape of an input is not known, though it has been computed");
    }
    if (result->dtype() != DType::kInvalid) program.add_result(result);
  }
  run_passes(compilation, Stage::kOptimize);
}

// The node is part of the key, since it has the op's random stream, and errors name it.
CallSite site_of(const PlannerContext& context, const Original& original) {
  CallSite site{.key = {CallSite::kMark, 'o'}, .inputs = original.inputs};
  const Node* origin = context.origin();
  append_key(site.key, origin != nullptr ? static_cast<std::int64_t>(origin->serial) : 0);
  append_op_key(site.key, *original.op, original.attrs);
  append_key(site.key, context.input_count());
  for (int i = 0; i < context.input_count(); ++i) {
    site.inputs[i].info = context.input(i);
    append_key(site.key, static_cast<std::int64_t>(context.dtype(i)));
    append_key(site.key, static_cast<std::int64_t>(site.inputs[i].identity));
    site.key += site.inputs[i].open ? 'o' : 'f';
  }
  return site;
}

Kernel prepare_deferred(PrepareContext& context) {
  context.sets_own_outputs();
  const int outputs = context.output_dtype(0) == DType::kInvalid ? 0 : context.output_count();
  auto original = context.attrs().get_object<Original>("original");
  const PlannerContext& planner = PlannerContext::of(context);
  CallSite site = site_of(planner, *original);
  context.holds_tables(site.bytes() + original->bytes());
  context.keeps_state(Callee::bytes_for(site, context.output_count()));
  return
      [original = std::move(original), site = std::move(site), &environment = planner.environment(),
       origin = planner.origin(), outputs](RunContext& run) {
        FrameContext& frame = FrameContext::of(run);
        Callee& callee = frame.kernel_state<Callee>();
        const std::span<Tensor> inputs = callee.arguments(site.inputs.size());
        for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = run.take_input(i);
        const auto plan_for = [&](std::span<const TensorInfo> infos,
                                  std::unique_ptr<Reshaper>* reshaper) {
          return plan_program(environment, reshaper, [&](Compilation& compilation) {
            plan_original(compilation, *original, origin, infos);
          });
        };
        const std::span<Tensor> results =
            callee.call(frame.run_state(), environment.plans, site, plan_for);
        for (int i = 0; i < outputs; ++i) run.set_output(i, std::move(results[i]));
      };
}

const OpDef& deferred_op() {
  static const OpDef* const op = new OpDef{
      .name = "_PlannedInRun",
      .inputs = {mixed_list("T", kStorable).used_as(Param::Use::kTensor).or_tensor_list()},
      .traits = {.internal = true},
      .prepare = prepare_deferred};
  return *op;
}

}  // namespace

bool must_defer(const OpContext& context) {
  for (int i = 0; i < context.input_count(); ++i) {
    const Param::Use use = param_of(context.op(), i, context.input_count()).use;
    if (use == Param::Use::kTensor || use == Param::Use::kProbed) continue;
    if (!has_static_shape(context.input(i))) return true;
    if (use == Param::Use::kPlanTime && context.value(i) == nullptr) return true;
  }
  return false;
}

void defer(Program& program, Instr& instr) {
  auto original = std::make_shared<Original>();
  original->op = instr.op;
  original->attrs = *instr.attrs;
  const int count = static_cast<int>(instr.inputs.size());
  for (int i = 0; i < count; ++i) {
    const Value& value = *instr.inputs[i];
    const bool has_node = instr.origin != nullptr && instr.origin->op == instr.op &&
                          std::ssize(instr.origin->inputs) == count;
    const bool is_plan_time = param_of(*instr.op, i, count).use == Param::Use::kPlanTime;
    const bool is_settled =
        is_plan_time ? value.constant() != nullptr : has_static_shape(value.info());
    original->inputs.push_back({.info = {},
                                .origin = has_node ? instr.origin->inputs[i].node : nullptr,
                                .identity = program.identity_of(&value),
                                .keyed_by_value = is_plan_time,
                                .open = value.open || !is_settled});
  }
  instr.op = &deferred_op();
  instr.attrs = program.keep({{"original", std::move(original)}});
  instr.deferred = true;
  mark_invariance(instr);
}

const OpDef& op_behind(const Instr& instr) {
  return instr.deferred ? *instr.attrs->get_object<Original>("original")->op : *instr.op;
}

std::vector<int> variables_updated_by(const Instr& instr) {
  const int count = static_cast<int>(instr.inputs.size());
  const auto original = instr.deferred ? instr.attrs->get_object<Original>("original") : nullptr;
  return original ? updated_inputs(*original->op, original->attrs, count)
                  : updated_inputs(*instr.op, *instr.attrs, count);
}

std::vector<int> inputs_changed_in_place(const Instr& instr) {
  const int count = static_cast<int>(instr.inputs.size());
  std::vector<int> changed = variables_updated_by(instr);
  // An op that gives a list changes the one that it takes, if nothing else holds that.
  if (std::ranges::any_of(instr.outputs, &TensorInfo::is_list, &Value::shared_info)) {
    for (int i = 0; i < count; ++i) {
      if (instr.inputs[i]->info().is_list()) changed.push_back(i);
    }
  }
  return changed;
}

}  // namespace kiln
