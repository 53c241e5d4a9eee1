// Takes large folded constants and packed weights out of the program, to be computed once.
//
//   %1 = variable w                      %4 = kept
//   %4 = _PackMatrices(%1)          =>   %5 = _TiledMatMul(%0, %4)
//   %5 = _TiledMatMul(%0, %4)
//
// Each becomes a small plan of its own, a KeptValue, which the session runs again only after one of
// its variables is written. Plans share it, since it is looked up by what it computes. Only the
// last value of a chain is kept: of pack(w * scale), not the product.
//
// A value that depends on the input shapes would be kept for each. So one that costs no more than a
// copy, such as the slice mask[:n, :n] of a constant, stays in the program.
#include <algorithm>
#include <string>

#include "runtime/base/hash_table.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/op/key.h"
#include "runtime/plan/invariance.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/preparation.h"
#include "runtime/plan/size_trace.h"

namespace kiln {
namespace {

// A program that computes one invariant, and a key that is equal only for an equal program.
class Recipe {
 public:
  Recipe(const Program& whole, Value* value) : compilation_(whole.environment()) {
    for (const Instr* instr : expression_of(*value->producer)) {
      std::vector<Value*> inputs;
      for (Value* input : instr->inputs) {
        inputs.push_back(copy_of(whole, input));
        append_key(key_, inputs.back()->id);
      }
      std::vector<TensorInfo> infos;
      for (const Value* output : instr->outputs) infos.push_back(output->info());
      append_key(key_, instr->op->name);
      // Sessions with different numbers of threads may round a sum differently.
      const Traits& traits = instr->op->traits;
      if (!traits.packs_weights && !traits.elementwise && !traits.only_reshapes) {
        append_key(key_, whole.environment().threads.size());
      }
      append_attrs_key(key_, *instr->op, *instr->attrs);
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
    run_passes(compilation_, Stage::kLower);
    return std::move(compilation_.plan);
  }

 private:
  Value* copy_of(const Program& whole, Value* value) {
    Value*& copy = copies_[value];
    if (copy != nullptr) return copy;
    if (value->open && whole.trace() != nullptr) whole.trace()->fix(*value);
    if (const Tensor* constant = value->constant()) {
      key_ += 'c';
      append_key(key_, *constant);
      return copy = program_.constant(*constant);
    }
    sources_.push_back(whole.input_index(value));
    if (sources_.back() < 0)
      throw InternalError("an invariant comes from a value that is no input");
    key_ += 'i';
    append_key(key_, static_cast<std::int64_t>(whole.inputs()[sources_.back()].identity));
    append_key(key_, value->shape());
    return copy = program_.add_input(value->info(), nullptr, 0);
  }

  Compilation compilation_;
  Program& program_ = compilation_.program;
  std::string key_;
  std::vector<int> sources_;
  HashMap<Value*, Value*> copies_;
};

Hoisted hoist(const Program& program, Value* value) {
  check_planning_stop();
  Recipe recipe(program, value);
  try {
    const PlanEnvironment& environment = program.environment();
    const auto make_recipe = [&] { return recipe.plan(); };
    const MemoryKind kind = value->open ? MemoryKind::kShapeConstant : MemoryKind::kWeight;
    Hoisted hoisted{.value = value,
                    .producer = value->producer,
                    .sources = recipe.sources(),
                    .is_for_shape = value->open};
    if (hoisted.sources.empty()) {
      hoisted.constant = environment.weights.constant(environment, recipe.key(), kind, make_recipe);
    } else {
      hoisted.kept = environment.weights.value(environment, recipe.key(), kind, make_recipe);
    }
    return hoisted;
  } catch (Error& error) {
    name_node_in(error, value->producer->origin);
    throw;
  }
}

// Arithmetic on variables alone is not kept unless it ends in packing: a run always computes what
// it was asked for.
bool is_worth_keeping(const Value& value) {
  if (value.invariant && value.producer->op->traits.packs_weights) return true;
  if (!value.from_constants) return false;
  return !value.open ||
         cost_of(*value.producer) > static_cast<double>(value.shape().num_elements());
}

}  // namespace

void passes::hoist_invariants(Compilation& compilation) {
  Program& program = compilation.program;
  // Backwards from the results, stopping at what can be kept.
  std::vector<bool> stays(program.instr_count());
  std::vector<bool> taken(program.value_count());
  std::vector<Hoisted>& hoisted = compilation.hoisted;
  stays[program.end().id] = true;
  for (auto instr = program.order().rbegin(); instr != program.order().rend(); ++instr) {
    if (!stays[(*instr)->id]) continue;
    for (const auto values : (*instr)->prerequisites()) {
      for (Value* value : values) {
        if (value->producer == nullptr || taken[value->id]) continue;
        taken[value->id] = true;
        if (is_worth_keeping(*value)) {
          hoisted.push_back(hoist(program, value));
        } else {
          stays[value->producer->id] = true;
        }
      }
    }
  }
  for (const Hoisted& item : hoisted) {
    Value& value = *item.value;
    // A reshaped plan has the same recipe, so it has the same value.
    if (value.open && program.trace() != nullptr) program.trace()->fix(value);
    if (item.constant) program.set_info(value, TensorInfo::of_constant(item.constant->value));
    value.open = false;
    value.producer = nullptr;
    value.expression_size = 0;
  }
  if (!hoisted.empty()) program.sort();
}

}  // namespace kiln
