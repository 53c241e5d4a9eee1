#include "runtime/plan/program.h"

#include <algorithm>
#include <new>
#include <utility>

#include "runtime/base/pages.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/op/key.h"
#include "runtime/plan/duplicates.h"
#include "runtime/plan/invariance.h"
#include "runtime/plan/printer.h"
#include "runtime/plan/provenance.h"
#include "runtime/plan/size_trace.h"

namespace kiln {
namespace {

const Attrs& no_attrs() {
  static const Attrs* const attrs = new Attrs();
  return *attrs;
}

// A large program has few large blocks, and touching their small pages would be much of its cost.
class HugePageBlocks final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    if (alignment > __STDCPP_DEFAULT_NEW_ALIGNMENT__) throw std::bad_alloc();
    void* block = ::operator new(bytes);
    prefer_huge_pages(block, bytes);
    return block;
  }
  void do_deallocate(void* block, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    ::operator delete(block);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

std::pmr::memory_resource* huge_page_blocks() {
  static auto* const blocks = new HugePageBlocks();
  return blocks;
}

std::string constant_key(const Tensor& tensor) {
  std::string key;
  append_key(key, tensor);
  return key;
}

void use_inputs(Instr& instr) {
  for (Value* input : instr.inputs) {
    ++input->uses;
    input->consumers.push_back(&instr);
  }
  for (const Value* value : instr.after) value->producer->awaited = true;
}

}  // namespace

void normalize_waits(std::vector<Value*>& after) {
  std::erase_if(after, [](Value* value) { return value == nullptr || value->producer == nullptr; });
  std::sort(after.begin(), after.end(), [](Value* a, Value* b) { return a->id < b->id; });
  after.erase(std::unique(after.begin(), after.end()), after.end());
}

bool is_unused(const Instr& instr) {
  return std::all_of(instr.outputs.begin(), instr.outputs.end(),
                     [](const Value* value) { return value->uses == 0; });
}

void turn_into_barrier(Instr& instr) {
  instr.op = &barrier_op();
  instr.dead = instr.deferred = false;
  static const TensorInfo* const token = new TensorInfo();
  for (Value* output : instr.outputs) output->shared_info = token;
}

Program::Program(const PlanEnvironment& environment, Provenance* provenance)
    : environment_(environment),
      provenance_(provenance),
      memory_(huge_page_blocks()),
      end_(&append(barrier_op(), nullptr, {}, {}, nullptr, {})) {}

SizeTrace* Program::trace() const {
  return trace_ != nullptr && trace_->is_whole() ? trace_ : nullptr;
}

Value* Program::add_value(const TensorInfo* info, bool open) {
  Value& value = values_.emplace_back();
  value.shared_info = info;
  value.open = open;
  value.id = static_cast<std::uint32_t>(values_.size() - 1);
  if (trace() != nullptr) trace_->note_value(value);
  return &value;
}

Value* Program::add_given(const TensorInfo& info, bool open) {
  if (!info.is_variable()) return add_value(infos_.intern(info, info_bytes_), open);
  TensorInfo read = info;
  read.kind = TensorInfo::Kind::kValue;
  return add_value(infos_.intern(read, info_bytes_), open);
}

Value* Program::copy_given(const Value& value) {
  Value* copy = value.is_graph_constant ? add_value(value.shared_info, value.open)
                                        : add_given(value.info(), value.open);
  copy->is_graph_constant = value.is_graph_constant;
  return copy;
}

void Program::set_info(Value& value, const TensorInfo& info) {
  value.shared_info = infos_.intern(info, info_bytes_);
}

Value* Program::add_input(TensorInfo info, const Node* origin, std::uint64_t identity, bool open) {
  const auto known = std::exchange(info.value, nullptr);
  Value* value = add_given(info, open);
  value->invariant = identity != 0 && environment_.optimizations.fold_constants;
  inputs_.push_back({value, origin, identity});
  if (known) {
    value = constant(*known, open);  // Such as a constant that a region captures.
    if (provenance_ != nullptr && origin != nullptr) {
      provenance_->constants.try_emplace(value, origin);
    }
  }
  if (trace() != nullptr) trace_->note_input(*value);
  return value;
}

int Program::input_index(const Value* value) const {
  const auto input = std::ranges::lower_bound(inputs_, value->id, {},
                                              [](const ProgramInput& in) { return in.value->id; });
  return input != inputs_.end() && input->value == value ? static_cast<int>(input - inputs_.begin())
                                                         : -1;
}

std::uint64_t Program::identity_of(const Value* value) const {
  const int index = input_index(value);
  return index >= 0 ? inputs_[index].identity : 0;
}

Value* Program::merge_constant(const Tensor& tensor, bool open, FunctionRef<Value*()> add) {
  const std::string key = constant_key(tensor);
  Value*& value = constants_[absl::HashOf(key)];
  if (value == nullptr || constant_key(*value->constant()) != key) {
    value = add();
    value->invariant = value->from_constants = environment_.optimizations.fold_constants;
  } else if (value->open && !open && trace() != nullptr) {
    trace_->fix(*value);
  }
  return value;
}

Value* Program::constant(const Tensor& tensor, bool open) {
  return merge_constant(tensor, open,
                        [&] { return add_given(TensorInfo::of_constant(tensor), open); });
}

Value* Program::graph_constant(const TensorInfo& info) {
  return merge_constant(*info.value, /*open=*/false, [&] {
    Value* value = add_value(&info, /*open=*/false);
    value->is_graph_constant = true;
    return value;
  });
}

const Attrs* Program::keep_shared(Attrs attrs) {
  std::string key;
  append_all_attrs_key(key, attrs);
  const Attrs*& kept = shared_attrs_[std::move(key)];
  if (kept == nullptr) kept = keep(std::move(attrs));
  return kept;
}

void Program::add_output(Instr& instr, const TensorInfo& info, bool open) {
  if (info.value) {
    TensorInfo computed = info;
    computed.value = nullptr;
    return add_output(instr, computed, open);
  }
  Value* value = add_given(info, open);
  value->producer = &instr;
  value->index = static_cast<int>(instr.outputs.size());
  instr.outputs.push_back(value);
}

Instr& Program::append(const OpDef& op, const Attrs* attrs, ValueList inputs,
                       std::vector<Value*> after, const Node* origin,
                       std::span<const TensorInfo> outputs) {
  Instr& instr = instrs_.emplace_back();
  instr.op = &op;
  instr.attrs = attrs != nullptr ? attrs : &no_attrs();
  instr.inputs = std::move(inputs);
  instr.after = std::move(after);
  instr.origin = origin;
  instr.id = static_cast<std::uint32_t>(instrs_.size() - 1);
  const bool open = any_open(instr.inputs);
  for (const TensorInfo& info : outputs) add_output(instr, info, open);
  if (outputs.empty()) add_output(instr, {}, false);
  use_inputs(instr);
  mark_invariance(instr);
  return instr;
}

Value* Program::barrier(std::vector<Value*> after) {
  check_planning_stop();
  normalize_waits(after);
  if (after.size() <= 1) return after.empty() ? nullptr : after.front();
  return append(barrier_op(), nullptr, {}, std::move(after), nullptr, {}).outputs.front();
}

void Program::add_result(Value* value) {
  wide_inputs_.clear();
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

void Program::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  if (old->dtype() != replacement->dtype() ||
      !old->shape().is_compatible_with(replacement->shape())) {
    throw InternalError(cat("a rewrite put ", replacement->dtype(), " ", replacement->shape(),
                            " in place of ", old->dtype(), " ", old->shape()));
  }
  ++replacements_;
  old->replacement = replacement;
  const bool was_used = old->uses > 0;
  const auto users = std::move(old->consumers);
  old->consumers.clear();
  const auto put_replacement = [&](Instr& user, Value*& input) {
    input = replacement;
    ++replacement->uses;
    replacement->consumers.push_back(&user);
  };
  for (Instr* user : users) {
    if (user->dead) continue;
    if (is_wide(*user)) {
      wide_inputs_.index(*user);
      continue;
    }
    for (Value*& input : user->inputs) {
      if (input == old) put_replacement(*user, input);
    }
  }
  wide_inputs_.move(*old, *replacement, put_replacement);
  old->uses = 0;
  Instr* producer = old->producer;
  if (producer == nullptr) return;
  // An older instruction was there anyway, so it does not take over any work.
  const Instr* successor = replacement->producer;
  if (successor != nullptr && successor->id < producer->id) successor = nullptr;
  if (was_used) {
    retire_unused(*producer, users, successor);
  } else if (!producer->dead && std::all_of(producer->outputs.begin(), producer->outputs.end(),
                                            [](Value* value) { return value->replacement; })) {
    // It was only just added, and its inputs may yet find other uses, so only it is retired.
    retire(*producer, successor);
    for (Value* input : take_inputs(*producer)) --input->uses;
    for (const Value* output : producer->outputs) producer->after.push_back(output->replacement);
  }
}

void Program::retire(Instr& instr, const Instr* successor) {
  instr.dead = true;
  if (provenance_ != nullptr && successor != nullptr) provenance_->pass_on(instr, *successor);
}

// Retires `start` if nothing uses it, then whatever only it used. `users` took its result; they
// inherit the control edges that ended at a retired instruction.
void Program::retire_unused(Instr& start, std::span<Instr* const> users, const Instr* successor) {
  absl::InlinedVector<Instr*, 8> pending = {&start};
  while (!pending.empty()) {
    Instr& instr = *pending.back();
    pending.pop_back();
    if (instr.dead || instr.op == &barrier_op() || !is_unused(instr)) continue;
    // Whoever waits for an op expects its error. A fused kernel still does the op's work, and would
    // still fail, but a simplification skips it, so then the op has to stay.
    if (instr.awaited &&
        (instr.op->traits.stateful || (phase_ != Phase::kFuse && &instr != &start))) {
      continue;
    }
    if (!instr.after.empty()) {
      for (Instr* user : users) {
        if (user == &instr) continue;
        user->after.insert(user->after.end(), instr.after.begin(), instr.after.end());
      }
    }
    for (Value* input : take_inputs(instr)) {
      --input->uses;
      if (input->producer == nullptr) continue;
      pending.push_back(input->producer);
      // If something waits for it, sort() makes it a barrier that waits for its former inputs.
      if (!instr.awaited) continue;
      input->producer->awaited = true;
      instr.after.push_back(input);
    }
    retire(instr, successor);
  }
}

void Program::sort() {
  check_planning_stop();
  enum class Visit : std::uint8_t { kNot, kOpen, kDone };
  std::vector<Visit> visits(instrs_.size(), Visit::kNot);
  std::vector<std::pair<Instr*, std::size_t>> stack = {{end_, 0}};
  order_.clear();
  wide_inputs_.clear();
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
    if (visits[producer->id] == Visit::kOpen) {
      throw InternalError(cat("a rewrite made a cycle through `", print_instr(*producer), "`"));
    }
    if (producer->dead) turn_into_barrier(*producer);
    visits[producer->id] = Visit::kOpen;
    stack.emplace_back(producer, 0);
  }
  for (Value& value : values_) {
    value.uses = 0;
    value.consumers.resize(0);  // Unlike clear(), this keeps its room.
  }
  for (Instr* instr : order_) {
    std::erase_if(instr->after, [](const Value* value) { return value->producer == nullptr; });
    use_inputs(*instr);
    mark_invariance(*instr);
  }
  for (Instr& instr : instrs_) instr.dead = visits[instr.id] == Visit::kNot;
}

}  // namespace kiln
