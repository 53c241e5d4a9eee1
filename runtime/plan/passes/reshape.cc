#include "runtime/plan/passes/reshape.h"

#include <algorithm>
#include <deque>

#include "runtime/exec/planning_stop.h"
#include "runtime/op/key.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/passes/size_replay.h"
#include "runtime/plan/preparation.h"
#include "runtime/plan/verifier.h"
#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

// The live instructions of a program that has been through all passes, in their final order.
class FinalProgram {
 public:
  // Instructions with one op, the same attributes, and inputs and outputs of the same forms.
  struct KernelGroup {
    Attrs traced_attrs;
    Attrs attrs;
    std::vector<int> forms;  // Of the inputs, then of the outputs.
    std::vector<const Instr*> members;
  };

  FinalProgram(const Compilation& whole, SizeTrace& trace)
      : compilation(whole.program.environment()), variables(whole.plan.variables) {
    Program& program = compilation.program;
    std::vector<Value*> copies(whole.program.value_count());
    const auto note = [&](const Value* value, Value* copy) {
      copies[value->id] = copy;
      copy->open = value->open;
      if (value->open) open_values.emplace_back(copy, trace.form_of(*value));
    };
    const auto copy_of = [&](const Value* value) {
      if (copies[value->id] == nullptr) note(value, program.copy_given(*value));
      return copies[value->id];
    };
    for (const auto& [value, origin, identity] : whole.program.inputs()) {
      Value* copy = program.add_input(value->info(), origin, identity);
      // An input that nothing reads may have a form that no step gives.
      value->uses > 0 ? note(value, copy) : void(copies[value->id] = copy);
    }
    for (const Instr* instr : whole.program.order()) {
      if (instr->op == &barrier_op()) continue;
      ValueList inputs;
      for (const Value* input : instr->inputs) inputs.push_back(copy_of(input));
      std::vector<TensorInfo> infos;
      for (const Value* output : instr->outputs) {
        if (output->producer != instr) trace.give_up();  // It has been hoisted without the others.
        infos.push_back(output->info());
      }
      KernelGroup& group = group_of(*instr, trace);
      Instr& copy =
          program.append(*instr->op, &group.attrs, std::move(inputs), {}, instr->origin, infos);
      copy.deferred = instr->deferred;
      for (const Value* output : instr->outputs) note(output, copy.outputs[output->index]);
      group.members.push_back(&copy);
      program.order().push_back(&copy);
    }
    for (const Value* result : whole.program.end().inputs) program.add_result(copy_of(result));
    program.order().push_back(&program.end());
    for (Hoisted item : whole.hoisted) {
      item.value = copy_of(item.value);
      item.producer = nullptr;
      compilation.hoisted.push_back(std::move(item));
    }
    groups_by_key_ = {};
  }

  std::size_t bytes() const {
    // A Value or an Instr, with its small vectors and its entries in the passes' tables.
    constexpr std::size_t kValueBytes = sizeof(Value) + 32;
    constexpr std::size_t kInstrBytes = sizeof(Instr) + 64;
    constexpr std::size_t kEmptyTablesBytes = 3600;
    std::size_t total = kEmptyTablesBytes + compilation.program.info_bytes() +
                        (compilation.program.value_count() * kValueBytes) +
                        (compilation.program.instr_count() * kInstrBytes);
    for (const KernelGroup& group : groups) total += sizeof(group) + 96 + (2 * group.attrs.bytes());
    return total;
  }

  Compilation compilation;
  const std::vector<VariableUse> variables;
  std::vector<std::pair<Value*, int>> open_values;  // With their forms.
  std::deque<KernelGroup> groups;

 private:
  KernelGroup& group_of(const Instr& instr, SizeTrace& trace) {
    if (has_own_kernel(instr)) return groups.emplace_back(KernelGroup{{}, *instr.attrs, {}, {}});
    std::vector<int> forms;
    for (int i = 0; i < std::ssize(instr.inputs); ++i) {
      forms.push_back(trace.form_of_input(*instr.op, instr.inputs, i));
    }
    for (const Value* output : instr.outputs) forms.push_back(trace.form_of(*output));
    std::string key;
    append_op_key(key, *instr.op, *instr.attrs);
    for (const int form : forms) append_key(key, form);
    KernelGroup*& group = groups_by_key_[key];
    if (group == nullptr) {
      // Only what a rewrite has added can have sizes in its attributes.
      const Attrs traced = instr.op->traits.internal ? *instr.attrs : Attrs();
      group = &groups.emplace_back(KernelGroup{traced, *instr.attrs, std::move(forms), {}});
    }
    return *group;
  }

  HashMap<std::string, KernelGroup*> groups_by_key_;
};

class TracedPlan final : public Reshaper {
 public:
  TracedPlan(const Compilation& whole, SizeTrace& trace)
      : final_(whole, trace), replay_(whole.program.environment(), trace.take()) {}

  std::optional<Plan> plan_for(std::span<const TensorInfo> inputs) override {
    try {
      if (!replay_.run(inputs)) return std::nullopt;
      for (const auto& [value, form] : final_.open_values) value->shared_info = &replay_.info(form);
      prepare_kernels();
      return lower();
    } catch (const InternalError&) {
      if (plans_are_verified()) throw;
    } catch (const Error&) {
      // Planning in full meets the same error, or an earlier one, and names its node.
      check_planning_stop();
    }
    return std::nullopt;
  }

  std::size_t bytes() const override { return sizeof(*this) + final_.bytes() + replay_.bytes(); }

 private:
  Preparation prepare_group(FinalProgram::KernelGroup& group) const {
    const Instr& first = *group.members.front();
    const PlanEnvironment& environment = final_.compilation.program.environment();
    if (has_own_kernel(first)) return prepare(first, environment);
    replay_.resize(group.traced_attrs, group.attrs);
    absl::InlinedVector<const TensorInfo*, 8> infos;
    for (const int form : group.forms) infos.push_back(&replay_.info(form));
    const std::span<const TensorInfo* const> all(infos.data(), infos.size());
    const OpContext context(*first.op, group.attrs, all.first(first.inputs.size()));
    return prepare({context, all.subspan(first.inputs.size())}, first.origin, environment);
  }

  void prepare_kernels() {
    Preparations& preparations = final_.compilation.preparations;
    preparations = {};
    for (FinalProgram::KernelGroup& group : final_.groups) {
      const Instr& first = *group.members.front();
      preparations.set(first, prepare_group(group));
      for (const Instr* member : group.members) preparations.share(first, *member);
    }
    preparations.set(final_.compilation.program.end(), {});
  }

  Plan lower() {
    Compilation& compilation = final_.compilation;
    if (plans_are_verified()) Verifier().verify(compilation.program);
    compilation.plan = {};
    compilation.plan.variables = final_.variables;
    compilation.offsets.clear();
    compilation.scratch_offsets.clear();
    compilation.windows.clear();
    compilation.kernel_positions.clear();
    for (const Pass& pass : kPasses) {
      if (pass.stage == Stage::kLower && pass.run != passes::prepare_kernels &&
          pass.is_on(compilation.program.environment().optimizations)) {
        pass.run(compilation);
      }
    }
    compilation.storage.reset();
    compilation.preparations = {};
    return std::move(compilation.plan);
  }

  FinalProgram final_;
  SizeReplay replay_;
};

}  // namespace

Plan plan_program(const PlanEnvironment& environment, std::unique_ptr<Reshaper>* reshaper,
                  FunctionRef<void(Compilation&)> compile) {
  std::optional<SizeTrace> trace;
  Compilation compilation(environment);
  if (reshaper != nullptr) compilation.program.set_trace(&trace.emplace());
  compile(compilation);
  if (trace && trace->is_whole()) {
    auto traced = std::make_unique<TracedPlan>(compilation, *trace);
    if (trace->is_whole()) *reshaper = std::move(traced);
  }
  return std::move(compilation.plan);
}

}  // namespace kiln
