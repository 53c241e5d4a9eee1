#include "runtime/plan/program.h"

#include <algorithm>

#include "runtime/base/hash_table.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/op/key.h"
#include "runtime/op/signature.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/fold.h"

namespace kiln {
namespace {

const Attrs& no_attrs() {
  static const Attrs* const attrs = new Attrs();
  return *attrs;
}

// Only a computed value can be waited for.
void normalize(std::vector<Value*>& after) {
  std::erase_if(after, [](Value* value) { return value == nullptr || value->producer == nullptr; });
  std::sort(after.begin(), after.end(), [](Value* a, Value* b) { return a->id < b->id; });
  after.erase(std::unique(after.begin(), after.end()), after.end());
}

bool is_unused(const Instr& instr) {
  return std::all_of(instr.outputs.begin(), instr.outputs.end(),
                     [](const Value* value) { return value->uses == 0; });
}

// Once shapes are checked, only an integer (an index, a divisor) can make a pure op fail.
bool is_harmless(const Instr& instr) {
  const int count = static_cast<int>(instr.inputs.size());
  for (int i = 0; i < count; ++i) {
    if (!is_floating(instr.inputs[i]->dtype()) &&
        param_of(*instr.op, i, count).use != Param::Use::kPlanTime)
      return false;
  }
  return instr.op != &barrier_op() && !instr.op->traits.stateful && !instr.deferred &&
         updated_inputs(*instr.op, *instr.attrs, count).empty();
}

// For a retired instruction at which a control edge still starts.
void turn_into_barrier(Instr& instr) {
  instr.op = &barrier_op();
  instr.dead = instr.deferred = false;
  for (Value* output : instr.outputs) output->info = {};
}

void use_inputs(Instr& instr) {
  for (Value* input : instr.inputs) {
    ++input->uses;
    input->consumers.push_back(&instr);
  }
  for (const Value* value : instr.after) value->producer->awaited = true;
}

}  // namespace

const OpDef& barrier_op() {
  static const OpDef* const op = new OpDef{.name = "_Barrier",
                                           .inputs = {mixed_list("T")},
                                           .traits = {.internal = true},
                                           .prepare = [](PrepareContext&) { return Kernel(); }};
  return *op;
}

const OpDef& alias_op() {
  static const OpDef* const op = new OpDef{.name = "_Alias",
                                           .inputs = {input("T")},
                                           .traits = {.only_reshapes = true, .internal = true},
                                           .infer = infer_like_first_input,
                                           .prepare = prepare_view};
  return *op;
}

Program::Program(const PlanEnvironment& environment)
    : environment_(environment), end_(&append(barrier_op(), nullptr, {}, {}, nullptr, {})) {}

Value* Program::new_value(const TensorInfo& info) {
  Value& value = values_.emplace_back();
  value.info = info;
  if (info.is_variable()) value.info.kind = TensorInfo::Kind::kValue;
  value.id = static_cast<std::uint32_t>(values_.size() - 1);
  return &value;
}

Value* Program::add_input(TensorInfo info, const Node* origin, std::uint64_t identity) {
  const auto known = std::exchange(info.value, nullptr);
  Value* value = new_value(info);
  value->invariant = identity != 0 && environment_.optimizations.fold_constants;
  inputs_.push_back({value, origin, identity});
  return known ? constant(*known) : value;
}

std::uint64_t Program::identity_of(const Value* value) const {
  const auto input = std::ranges::lower_bound(inputs_, value->id, {},
                                              [](const ProgramInput& in) { return in.value->id; });
  return input != inputs_.end() && input->value == value ? input->identity : 0;
}

Value* Program::constant(const Tensor& tensor) {
  std::string key;
  append_key(key, tensor);
  Value*& value = constants_[key];
  if (value == nullptr) {
    value = new_value(TensorInfo::of_constant(tensor));
    value->invariant = value->from_constants = environment_.optimizations.fold_constants;
  }
  return value;
}

Value* Program::add_output(Instr& instr, const TensorInfo& info) {
  Value* value = new_value(info);
  value->info.value = nullptr;
  value->producer = &instr;
  value->index = static_cast<int>(instr.outputs.size());
  instr.outputs.push_back(value);
  return value;
}

Instr& Program::append(const OpDef& op, const Attrs* attrs, std::vector<Value*> inputs,
                       std::vector<Value*> after, const Node* origin,
                       std::span<const TensorInfo> outputs) {
  Instr& instr = instrs_.emplace_back();
  instr.op = &op;
  instr.attrs = attrs != nullptr ? attrs : &no_attrs();
  instr.inputs = std::move(inputs);
  instr.after = std::move(after);
  instr.origin = origin;
  instr.id = static_cast<std::uint32_t>(instrs_.size() - 1);
  for (const TensorInfo& info : outputs) add_output(instr, info);
  if (outputs.empty()) add_output(instr, {});
  use_inputs(instr);
  mark_invariance(instr);
  return instr;
}

Value* Program::barrier(std::vector<Value*> after) {
  check_planning_stop();
  normalize(after);
  if (after.size() <= 1) return after.empty() ? nullptr : after.front();
  return append(barrier_op(), nullptr, {}, std::move(after), nullptr, {}).outputs.front();
}

std::vector<Value*> Program::add(const OpDef& op, const Attrs* attrs, std::vector<Value*> inputs,
                                 std::vector<Value*> after, const Node* origin) {
  check_planning_stop();
  try {
    normalize(after);
    return add_checked(op, attrs, std::move(inputs), std::move(after), origin);
  } catch (Error& error) {
    name_node_in(error, origin);
    throw;
  }
}

std::vector<Value*> Program::add_checked(const OpDef& op, const Attrs* attrs,
                                         std::vector<Value*> inputs, std::vector<Value*> after,
                                         const Node* origin) {
  absl::InlinedVector<const TensorInfo*, 4> infos;
  for (const Value* input : inputs) infos.push_back(&input->info);
  const OpContext context(op, *attrs, {infos.data(), infos.size()});
  std::vector<TensorInfo> outputs = infer_outputs(op, *attrs, {infos.data(), infos.size()});
  if (op.refine != nullptr) {
    outputs.clear();
    InferContext refined(context, outputs);
    op.refine(refined, environment_);
  }
  if (op.traits.returns_variable) outputs.erase(outputs.begin());
  const std::vector<int> updated = updated_inputs(op, *attrs, context.input_count());
  for (const int index : updated) {
    outputs.push_back({.dtype = context.dtype(index), .shape = context.shape(index)});
  }

  const bool pure = !op.traits.stateful && updated.empty();
  if (pure) {
    if (auto results = fold(*this, context, inputs, outputs, origin)) return *std::move(results);
  }
  const bool deferred = must_defer(context);
  const Expression expression{op, *attrs, inputs, after, op.traits.is_custom};
  std::string key;
  if (pure && environment_.optimizations.merge_duplicates) {
    if (const Instr* equal = duplicates_.find(expression, deferred, key)) return equal->outputs;
  }

  Instr& instr = append(op, attrs, std::move(inputs), std::move(after), origin, outputs);
  if (deferred) defer(*this, instr);
  if (!pure) keep_alive(instr.outputs.front());
  if (!key.empty()) duplicates_.remember(std::move(key), instr);
  return deferred || dry_run ? instr.outputs : expand(instr);
}

std::vector<Value*> Program::expand(Instr& instr) {
  const Rewrites& rewrites = instr.op->rewrites;
  if (rewrites.expand != nullptr) rewrite(rewrites.expand, instr);
  if (rewrites.simplify != nullptr && phase_ != Phase::kBuild && !instr.dead &&
      environment_.optimizations.fuse) {
    rewrite(rewrites.simplify, instr);
  }
  std::vector<Value*> results = instr.outputs;
  for (Value*& value : results) {
    while (value->replacement != nullptr) value = value->replacement;
  }
  return results;
}

void Program::rewrite(RewriteFn function, Instr& instr) {
  check_planning_stop();
  try {
    Rewriter rewriter(*this, instr);
    function(rewriter, instr);
  } catch (Error& error) {
    name_node_in(error, instr.origin);
    throw;
  }
}

void Program::add_result(Value* value) {
  end_->inputs.push_back(value);
  ++value->uses;
  value->consumers.push_back(end_);
}

void Program::keep_alive(Value* value) {
  if (value == nullptr || value->producer == nullptr) return;
  value->producer->awaited = true;
  end_->after.push_back(value);
}

void Program::add_target(Value* value) {
  keep_alive(value);
  if (value != nullptr) targets_.push_back(value->producer);
}

void Program::drop_unread() {
  const HashSet<const Instr*> targets(targets_.begin(), targets_.end());
  bool changed = false;
  for (auto next = order_.rbegin(); next != order_.rend(); ++next) {
    Instr& instr = **next;
    // A user's op may throw on anything.
    if (!is_unused(instr) || !is_harmless(instr) || targets.contains(&instr) ||
        instr.op->traits.is_custom) {
      continue;
    }
    for (Value* input : std::exchange(instr.inputs, {})) {
      --input->uses;
      instr.after.push_back(input);
    }
    turn_into_barrier(instr);
    changed = true;
  }
  if (changed) sort();
}

void Program::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  if (old->dtype() != replacement->dtype() ||
      !old->shape().is_compatible_with(replacement->shape())) {
    throw InternalError(cat("a rewrite put ", replacement->dtype(), " ", replacement->shape(),
                            " in place of ", old->dtype(), " ", old->shape()));
  }
  old->replacement = replacement;
  const bool was_used = old->uses > 0;
  const std::vector<Instr*> users = std::exchange(old->consumers, {});
  for (Instr* consumer : users) {
    if (consumer->dead) continue;
    for (Value*& input : consumer->inputs) {
      if (input != old) continue;
      input = replacement;
      ++replacement->uses;
      replacement->consumers.push_back(consumer);
    }
  }
  old->uses = 0;
  Instr* producer = old->producer;
  if (producer == nullptr) return;
  if (was_used) {
    retire_unused(*producer, users);
  } else if (!producer->dead && std::all_of(producer->outputs.begin(), producer->outputs.end(),
                                            [](Value* value) { return value->replacement; })) {
    // It was only just added, so what it took may yet find other uses.
    producer->dead = true;
    for (Value* input : std::exchange(producer->inputs, {})) --input->uses;
    for (const Value* output : producer->outputs) producer->after.push_back(output->replacement);
  }
}

// Retires `start` if nothing uses it, then whatever only it used. What they waited for, `heirs` now
// wait for; what waited for them waits for what they were made from.
void Program::retire_unused(Instr& start, const std::vector<Instr*>& heirs) {
  std::vector<Instr*> pending = {&start};
  while (!pending.empty()) {
    Instr& instr = *pending.back();
    pending.pop_back();
    if (instr.dead || instr.op == &barrier_op() || !is_unused(instr)) continue;
    // Fusion does the work elsewhere, but a simplification may be dropping an op that can fail.
    if (instr.awaited &&
        (instr.op->traits.stateful || (phase_ != Phase::kFuse && &instr != &start))) {
      continue;
    }
    if (!instr.after.empty()) {
      for (Instr* heir : heirs) {
        if (heir != &instr)
          heir->after.insert(heir->after.end(), instr.after.begin(), instr.after.end());
      }
    }
    for (Value* input : std::exchange(instr.inputs, {})) {
      --input->uses;
      if (input->producer == nullptr) continue;
      pending.push_back(input->producer);
      if (!instr.awaited) continue;
      input->producer->awaited = true;
      instr.after.push_back(input);
    }
    instr.dead = true;
  }
}

void Program::sort() {
  check_planning_stop();
  enum class Visit : std::uint8_t { kNot, kOpen, kDone };
  std::vector<Visit> visits(instrs_.size(), Visit::kNot);
  std::vector<std::pair<Instr*, std::size_t>> stack = {{end_, 0}};
  order_.clear();
  while (!stack.empty()) {
    auto& [instr, next] = stack.back();
    if (next == instr->after.size() + instr->inputs.size()) {
      visits[instr->id] = Visit::kDone;
      order_.push_back(instr);
      stack.pop_back();
      continue;
    }
    const std::size_t edge = next++;
    const std::size_t waits = instr->after.size();
    Instr* producer = (edge < waits ? instr->after[edge] : instr->inputs[edge - waits])->producer;
    if (producer == nullptr || visits[producer->id] == Visit::kDone) continue;
    if (visits[producer->id] == Visit::kOpen) throw InternalError("a rewrite made a cycle");
    if (producer->dead) turn_into_barrier(*producer);
    visits[producer->id] = Visit::kOpen;
    stack.emplace_back(producer, 0);
  }
  for (Value& value : values_) {
    value.uses = 0;
    value.consumers.clear();
  }
  for (Instr* instr : order_) {
    std::erase_if(instr->after, [](const Value* value) { return value->producer == nullptr; });
    use_inputs(*instr);
    mark_invariance(*instr);
  }
  for (Instr& instr : instrs_) instr.dead = visits[instr.id] == Visit::kNot;
}

}  // namespace kiln
