#include "runtime/plan/passes/fold.h"

#include <algorithm>

#include "runtime/base/hash_table.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/op/key.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/lower.h"

namespace kiln {
namespace {

// Each kept value is keyed by all the instructions behind it, so their number needs a bound.
constexpr int kLargestCone = 64;
// Beyond this, a fill or a tile is cheaper to make in each run than to keep.
constexpr std::size_t kMostGrowth = 4;

bool is_small_and_constant(const OpContext& context, const std::vector<TensorInfo>& outputs) {
  const OpDef& op = context.op();
  if (op.prepare == nullptr || op.rewrites.expand != nullptr || op.traits.has_regions ||
      op.traits.packs_weights) {
    return false;
  }
  std::size_t input_bytes = 0;
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.value(i) == nullptr) return false;
    input_bytes += context.value(i)->byte_size();
  }
  return std::all_of(outputs.begin(), outputs.end(), [&](const TensorInfo& output) {
    if (output.kind == TensorInfo::Kind::kList) return false;
    return (has_static_shape(output) ? static_bytes(output) : input_bytes) <= kSmallTensorBytes;
  });
}

std::vector<Tensor> evaluate(const PlanEnvironment& environment, const OpContext& context,
                             const std::vector<TensorInfo>& outputs, const Node* origin) {
  Program program(environment);
  std::vector<Value*> inputs;
  inputs.reserve(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) {
    inputs.push_back(program.constant(*context.value(i)));
  }
  const Instr& instr =
      program.append(context.op(), &context.attrs(), std::move(inputs), {}, origin, outputs);
  for (Value* output : instr.outputs) program.add_result(output);
  program.sort();
  return run_once(lower(program, {}), environment);
}

// The instructions behind an invariant, each after its inputs.
std::vector<Instr*> cone_of(Value* value) {
  std::vector<Instr*> cone;
  std::vector<std::pair<Instr*, std::size_t>> stack = {{value->producer, 0}};
  while (!stack.empty()) {
    auto& [instr, next] = stack.back();
    if (next == instr->inputs.size()) {
      cone.push_back(instr);
      stack.pop_back();
    } else if (Instr* producer = instr->inputs[next++]->producer;
               producer != nullptr && std::find(cone.begin(), cone.end(), producer) == cone.end()) {
      stack.emplace_back(producer, 0);
    }
  }
  return cone;
}

// A program that computes one invariant, and a key that is equal only for an equal program.
class Recipe {
 public:
  Recipe(const Program& whole, const HashMap<Value*, int>& input_index, Value* value)
      : program_(whole.environment()) {
    for (const Instr* instr : cone_of(value)) {
      std::vector<Value*> inputs;
      for (Value* input : instr->inputs) {
        inputs.push_back(copy_of(whole, input_index, input));
        append_key(key_, inputs.back()->id);
      }
      std::vector<TensorInfo> infos;
      for (const Value* output : instr->outputs) infos.push_back(output->info);
      append_key(key_, instr->op->name);
      append_attrs_key(key_, *instr->attrs, instr->op->traits.is_custom);
      const Instr& copy =
          program_.append(*instr->op, instr->attrs, std::move(inputs), {}, nullptr, infos);
      for (Value* output : instr->outputs) copies_[output] = copy.outputs[output->index];
    }
    append_key(key_, value->index);
    program_.add_result(copies_[value]);
  }

  const std::string& key() const { return key_; }
  const std::vector<int>& sources() const { return sources_; }
  Plan plan() {
    program_.sort();
    return lower(program_, {});
  }

 private:
  Value* copy_of(const Program& whole, const HashMap<Value*, int>& input_index, Value* value) {
    Value*& copy = copies_[value];
    if (copy != nullptr) return copy;
    if (const Tensor* constant = value->constant()) {
      key_ += 'c';
      append_key(key_, *constant);
      return copy = program_.constant(*constant);
    }
    sources_.push_back(input_index.at(value));
    key_ += 'i';
    append_key(key_, static_cast<std::int64_t>(whole.inputs()[sources_.back()].identity));
    append_key(key_, value->shape());
    return copy = program_.add_input(value->info, nullptr, 0);
  }

  Program program_;
  std::string key_;
  std::vector<int> sources_;
  HashMap<Value*, Value*> copies_;
};

Hoisted hoist(const Program& program, const HashMap<Value*, int>& input_index, Value* value) {
  check_planning_stop();
  Recipe recipe(program, input_index, value);
  try {
    const PlanEnvironment& environment = program.environment();
    return {value, environment.weights.find_or_make(recipe.key(), [&] { return recipe.plan(); }),
            recipe.sources()};
  } catch (Error& error) {
    name_node_in(error, value->producer->origin);
    throw;
  }
}

}  // namespace

std::optional<std::vector<Value*>> fold(Program& program, const OpContext& context,
                                        const std::vector<Value*>& inputs,
                                        const std::vector<TensorInfo>& outputs,
                                        const Node* origin) {
  const OpDef& op = context.op();
  if (op.traits.forwards_inputs) return inputs;
  if (op.traits.only_reshapes && !must_defer(context) &&
      outputs.front().shape == context.shape(0)) {
    return std::vector{inputs.front()};
  }
  std::vector<Value*> results;
  if (std::all_of(outputs.begin(), outputs.end(), [](auto& output) { return output.value; })) {
    for (const TensorInfo& output : outputs) results.push_back(program.constant(*output.value));
    return results;
  }
  if (!program.environment().optimizations.fold_constants ||
      !is_small_and_constant(context, outputs)) {
    return std::nullopt;
  }
  for (const Tensor& tensor : evaluate(program.environment(), context, outputs, origin)) {
    results.push_back(program.constant(tensor));
  }
  return results;
}

void mark_invariance(Instr& instr) {
  const Traits& traits = instr.op->traits;
  const auto updates = [](const Param& param) { return param.use == Param::Use::kUpdated; };
  bool invariant = !traits.stateful && !instr.deferred && !instr.op->traits.has_regions &&
                   instr.op != &barrier_op() && instr.after.empty() && !instr.inputs.empty() &&
                   std::none_of(instr.op->inputs.begin(), instr.op->inputs.end(), updates);
  bool from_constants = true;
  int cone_size = 1;
  std::size_t input_bytes = 0;
  for (const Value* input : instr.inputs) {
    invariant = invariant && input->invariant && has_static_shape(input->info);
    if (!invariant) break;
    from_constants = from_constants && input->from_constants;
    cone_size += input->cone_size;
    input_bytes += static_bytes(input->info);
  }
  for (const Value* output : instr.outputs) {
    invariant =
        invariant && cone_size <= kLargestCone && has_static_shape(output->info) &&
        (traits.packs_weights ||
         static_bytes(output->info) <= std::max(kSmallTensorBytes, kMostGrowth * input_bytes));
  }
  for (Value* output : instr.outputs) {
    output->invariant = invariant;
    output->from_constants = invariant && from_constants;
    output->cone_size = static_cast<std::uint8_t>(invariant ? cone_size : 0);
  }
}

std::vector<Hoisted> hoist_invariants(Program& program) {
  HashMap<Value*, int> input_index;
  for (const ProgramInput& input : program.inputs()) {
    input_index.emplace(input.value, input_index.size());
  }
  // Backwards from the results, stopping at what can be kept. Arithmetic on variables alone is not
  // kept unless it ends in packing: a run always computes what it was asked for.
  std::vector<bool> stays(program.instr_count());
  std::vector<bool> taken(program.value_count());
  std::vector<Hoisted> hoisted;
  stays[program.end().id] = true;
  for (auto instr = program.order().rbegin(); instr != program.order().rend(); ++instr) {
    if (!stays[(*instr)->id]) continue;
    for (const auto* values : {&(*instr)->inputs, &(*instr)->after}) {
      for (Value* value : *values) {
        if (value->producer == nullptr || taken[value->id]) continue;
        taken[value->id] = true;
        if (value->from_constants ||
            (value->invariant && value->producer->op->traits.packs_weights)) {
          hoisted.push_back(hoist(program, input_index, value));
        } else {
          stays[value->producer->id] = true;
        }
      }
    }
  }
  for (const Hoisted& item : hoisted) {
    Value& value = *item.value;
    if (item.sources.empty()) {
      try {
        value.info = TensorInfo::of_constant(item.kept->constant(program.environment()));
      } catch (Error& error) {
        name_node_in(error, value.producer->origin);
        throw;
      }
    }
    value.producer = nullptr;
    value.cone_size = 0;
  }
  return hoisted;
}

}  // namespace kiln
