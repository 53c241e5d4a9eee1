// A Program owns the instructions and values of one plan in the making (see ir.h), and keeps their
// links right as the passes change it.
//
// Removing an instruction must not lose an ordering. Say that C waits for B, and B waits for A:
//   A --control--> B(x) --control--> C
// If a rewrite replaces B's result, then B's users wait for A, and C waits for x instead of B. So
// control edges never stand in a rewrite's way.
#pragma once

#include <cstdint>
#include <deque>
#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/flat_map.h"
#include "runtime/base/function_ref.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/environment.h"
#include "runtime/graph/info_table.h"
#include "runtime/graph/node.h"
#include "runtime/plan/ir.h"
#include "runtime/plan/wide_inputs.h"

namespace kiln {

class Provenance;
class SizeTrace;

// A value that each run is given.
struct ProgramInput {
  Value* value = nullptr;
  const Node* origin = nullptr;  // Named if it turns out to be an uninitialized variable.
  // Nonzero if the run does not write it and it tends to stay the same from run to run. Inputs with
  // one identity share their packed forms.
  std::uint64_t identity = 0;
};

class Program {
 public:
  // The kind of rewrite that is being applied. It decides what replace() does with an unused
  // instruction that a control edge waits for, and whose error the waiter is therefore owed.
  enum class Phase : std::uint8_t {
    kBuild,     // `expand`, which runs as instructions are added.
    kSimplify,  // The replacement may skip that instruction's work, so the instruction stays.
    kFuse,      // The replacement does all the work, and would fail alike, so it goes.
  };

  explicit Program(const PlanEnvironment& environment, Provenance* provenance = nullptr);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const PlanEnvironment& environment() const { return environment_; }
  // Null unless the plan is to be explained.
  Provenance* provenance() const { return provenance_; }

  // Null unless the plan is to be reshaped, and that is still possible.
  SizeTrace* trace() const;
  // Call it before anything is added.
  void set_trace(SizeTrace* trace) { trace_ = trace; }

  Value* add_input(TensorInfo info, const Node* origin, std::uint64_t identity, bool open = false);
  // A value without a producer that is no input, and is merged with no other.
  Value* add_given(const TensorInfo& info, bool open);
  // The same with what is known of another program's value.
  Value* copy_given(const Value& value);
  // The value's place in inputs(), or -1.
  int input_index(const Value* value) const;
  // ProgramInput::identity if the value is an input, else 0.
  std::uint64_t identity_of(const Value* value) const;
  Value* constant(const Tensor& tensor, bool open = false);
  // The same for a node's output whose value the graph knows. It refers to the node's info.
  Value* graph_constant(const TensorInfo& info);
  void set_info(Value& value, const TensorInfo& info);
  // Makes attributes live as long as the program.
  const Attrs* keep(Attrs attrs) { return &(attrs_.emplace_back() = std::move(attrs)); }
  // The same, but gives one copy for all that are equal.
  const Attrs* keep_shared(Attrs attrs);

  // Adds exactly this instruction. Most callers want Builder::add(), which checks and folds it.
  Instr& append(const OpDef& op, const Attrs* attrs, ValueList inputs, std::vector<Value*> after,
                const Node* origin, std::span<const TensorInfo> outputs);
  // A value that is ready once all of `after` are; null if none of them is computed.
  Value* barrier(std::vector<Value*> after);

  void add_result(Value* value);
  // Makes the value be computed, though no result needs it.
  void keep_alive(Value* value);
  // The same for a target of the run, which is computed even if that has no effect.
  void add_target(Value* value);
  const std::vector<const Instr*>& targets() const { return targets_; }

  // See Rewriter::replace().
  void replace(Value* old, Value* replacement);
  void set_phase(Phase phase) { phase_ = phase; }
  Phase phase() const { return phase_; }

  // Finds the instructions that the results need, each after its inputs, and counts uses afresh.
  // The last one takes the results as its inputs.
  void sort();
  std::vector<Instr*>& order() { return order_; }
  const std::vector<Instr*>& order() const { return order_; }
  const std::vector<ProgramInput>& inputs() const { return inputs_; }
  Instr& end() { return *end_; }
  const Instr& end() const { return *end_; }
  // Bounds on Value::id and Instr::id.
  std::size_t value_count() const { return values_.size(); }
  std::size_t instr_count() const { return instrs_.size(); }
  // What the values' infos take of the heap.
  std::size_t info_bytes() const { return info_bytes_; }
  // Rises with each value that is added or replaced.
  std::size_t edit_count() const { return values_.size() + replacements_; }

 private:
  Value* add_value(const TensorInfo* info, bool open);
  // Calls `add` unless the program has an equal constant.
  Value* merge_constant(const Tensor& tensor, bool open, FunctionRef<Value*()> add);
  void add_output(Instr& instr, const TensorInfo& info, bool open);
  void retire_unused(Instr& start, std::span<Instr* const> users, const Instr* successor);
  void retire(Instr& instr, const Instr* successor);

  const PlanEnvironment& environment_;
  Provenance* const provenance_;
  SizeTrace* trace_ = nullptr;
  // In a few large blocks, so that a pass over a large program reads its memory in order.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::deque<Value> values_{&memory_};
  std::pmr::deque<Instr> instrs_{&memory_};
  std::pmr::deque<Attrs> attrs_{&memory_};
  HashMap<std::string, const Attrs*> shared_attrs_;
  InfoTable infos_;
  std::size_t info_bytes_ = 0;
  std::vector<ProgramInput> inputs_;
  std::vector<Instr*> order_;
  std::vector<const Instr*> targets_;
  Instr* end_;
  std::size_t replacements_ = 0;
  Phase phase_ = Phase::kBuild;
  FlatMap<std::size_t, Value*> constants_;  // By the hash of the tensor's key.
  WideInputs wide_inputs_;                  // replace() fills it, and sort() empties it.
};

// Keeps only the values that can be waited for, each once.
void normalize_waits(std::vector<Value*>& after);
// Whether none of the instruction's outputs is an input or a result.
bool is_unused(const Instr& instr);
// For an instruction that is no longer computed, but at which a control edge still starts.
void turn_into_barrier(Instr& instr);

}  // namespace kiln
