// A run as the planner's passes see it: instructions on values, with no names and no variables.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/exec/environment.h"
#include "runtime/graph/node.h"
#include "runtime/plan/duplicates.h"
#include "runtime/plan/rewriter.h"

namespace kiln {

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
  enum class Phase : std::uint8_t { kBuild, kSimplify, kFuse };

  explicit Program(const PlanEnvironment& environment);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const PlanEnvironment& environment() const { return environment_; }

  Value* add_input(TensorInfo info, const Node* origin, std::uint64_t identity);
  // That of the input that the value is; else 0.
  std::uint64_t identity_of(const Value* value) const;
  Value* constant(const Tensor& tensor);
  const Attrs* keep(Attrs attrs) { return &attrs_.emplace_back(std::move(attrs)); }

  // Adds an op, unless folding it or an equal one gives its results, and expands it. The results
  // are its outputs, then the new value of each input that it updates; an op with neither has a
  // token. An error names `origin`.
  std::vector<Value*> add(const OpDef& op, const Attrs* attrs, std::vector<Value*> inputs,
                          std::vector<Value*> after, const Node* origin);
  // Adds exactly this instruction.
  Instr& append(const OpDef& op, const Attrs* attrs, std::vector<Value*> inputs,
                std::vector<Value*> after, const Node* origin, std::span<const TensorInfo> outputs);
  Value* add_output(Instr& instr, const TensorInfo& info);
  // A value that is ready once all of `after` are; null if none of them is computed.
  Value* barrier(std::vector<Value*> after);

  void add_result(Value* value);
  // Makes the value be computed, though no result needs it.
  void keep_alive(Value* value);

  // The same, even if computing it has no effect.
  void add_target(Value* value);
  // Leaves out what is only waited for and could neither fail nor have an effect; its control edges
  // then start at its inputs. TensorFlow's training graphs wait for gradients that nothing reads.
  void drop_unread();

  // Calls the rewrite, and names the instruction's node in any error.
  void rewrite(RewriteFn function, Instr& instr);
  void replace(Value* old, Value* replacement);
  void set_phase(Phase phase) { phase_ = phase; }
  Phase phase() const { return phase_; }

  // Finds the instructions that the results need, each after its inputs, and counts uses afresh.
  // The last one takes the results as its inputs.
  void sort();
  std::vector<Instr*>& order() { return order_; }
  const std::vector<ProgramInput>& inputs() const { return inputs_; }
  const Instr& end() const { return *end_; }
  // Bounds on Value::id and Instr::id.
  std::size_t value_count() const { return values_.size(); }
  std::size_t instr_count() const { return instrs_.size(); }

  // Only infers shapes and folds: for a program that is never run.
  bool dry_run = false;

 private:
  Value* new_value(const TensorInfo& info);
  std::vector<Value*> add_checked(const OpDef& op, const Attrs* attrs, std::vector<Value*> inputs,
                                  std::vector<Value*> after, const Node* origin);
  std::vector<Value*> expand(Instr& instr);
  void retire_unused(Instr& start, const std::vector<Instr*>& heirs);

  const PlanEnvironment& environment_;
  std::deque<Value> values_;
  std::deque<Instr> instrs_;
  std::deque<Attrs> attrs_;
  std::vector<ProgramInput> inputs_;
  std::vector<Instr*> order_;
  std::vector<const Instr*> targets_;
  Instr* end_;
  Phase phase_ = Phase::kBuild;
  HashMap<std::string, Value*> constants_;
  Duplicates duplicates_;
};

// The planner's own ops, none of which computes anything.
const OpDef& barrier_op();  // Waits for its control edges.
const OpDef& alias_op();    // Its output is its input.

}  // namespace kiln
