// Joins elementwise ops into one program, so that what passes between them stays in the cache.
//
// The planner visits consumers first. A group starts at its last op and takes in each producer
// whose every use is inside it. So it has one result, cannot close a cycle, computes nothing twice,
// and the work is linear in the graph.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ops/math/elementwise.h"
#include "ops/math/math_ops.h"
#include "runtime/base/hash_table.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// Longer programs gain nothing more, and would need more registers than the cache holds.
constexpr std::size_t kMaxSteps = 256;
// A kernel needs all its inputs at once, whereas a long sum of large tensors could have let each go
// in turn. So a group on tensors above this size takes only a few computed ones.
constexpr std::int64_t kLargeElements = 4096;
constexpr int kMaxLargeInputs = 6;

struct FusedProgram : AttrObject {
  std::size_t bytes() const override { return sizeof(*this) + (steps.size() * sizeof(steps[0])); }

  std::vector<ProgramStep> steps;
  Shape shape;
};

void infer_chain(InferContext& context) {
  const auto program = context.attrs().get_object<FusedProgram>("program");
  context.add_output(program->steps.back().dtype, program->shape);
}

Kernel prepare_fused(PrepareContext& context) {
  return prepare_program(context, context.attrs().get_object<FusedProgram>("program")->steps);
}

// The instruction's row, if it may be part of a program.
const ElementwiseOp* fusible(const Instr& instr) {
  if (instr.is("AddN") && instr.inputs.size() == 2) return &addition();
  const ElementwiseOp* op = as_elementwise(*instr.op);
  if (op == nullptr) return nullptr;
  return op->integers_can_fail && !kFloats.contains(instr.inputs[0]->dtype()) ? nullptr : op;
}

// A program broadcasts by itself, so it can read what `value` is only a repetition of.
Value* before_broadcast(Value* value) {
  if (const Instr* broadcast = value->made_by("BroadcastTo")) return broadcast->inputs[0];
  const Instr* tile = value->made_by("Tile");
  if (tile == nullptr) return value;
  const Shape& small = tile->inputs[0]->shape();
  for (int axis = 0; axis < small.rank(); ++axis) {
    if (small[axis] != 1 && small[axis] != value->shape()[axis]) return value;
  }
  return tile->inputs[0];
}

class Group {
 public:
  explicit Group(Instr& root) : result_(*root.outputs[0]), count_(result_.shape().num_elements()) {
    absorb(root);
    while (!ready_.empty() && members_.size() < kMaxSteps) {
      Value* value = ready_.back();
      ready_.pop_back();
      if (!can_absorb(*value)) continue;
      if (is_large_and_computed(*value)) --large_inputs_;
      absorb(*value->producer);
    }
    std::reverse(members_.begin(), members_.end());
    collect_inputs();
  }

  bool is_worthwhile() const { return members_.size() > 1 || skips_broadcast_; }
  const std::vector<Value*>& inputs() const { return inputs_; }

  std::shared_ptr<FusedProgram> program() const {
    auto program = std::make_shared<FusedProgram>();
    program->shape = result_.shape();
    program->steps.reserve(members_.size());
    for (const Instr* member : members_) {
      ProgramStep step = make_step(*fusible(*member), member->inputs.back()->dtype(),
                                   member->outputs[0]->dtype(), *member->attrs);
      for (int k = 0; k < step.arity; ++k) {
        const Entry& entry = values_.at(member->inputs[k]);
        step.operands[k] =
            entry.step < 0 ? entry.input : static_cast<int>(inputs_.size()) + entry.step;
      }
      program->steps.push_back(step);
    }
    return program;
  }

 private:
  struct Entry {
    int uses = 0;    // By members.
    int step = -1;   // If a member computes it.
    int input = -1;  // Otherwise.
  };

  bool is_large_and_computed(const Value& value) const {
    return value.producer != nullptr && value.shape().num_elements() > kLargeElements;
  }

  bool can_absorb(const Value& value) const {
    if (value.producer == nullptr || value.made_by(value.producer->op->name) == nullptr) {
      return false;
    }
    // A smaller tensor would be computed again for each repetition.
    if (value.shape().num_elements() != count_) return false;
    return fusible(*value.producer) != nullptr && large_inputs_after(value) <= kMaxLargeInputs;
  }

  int large_inputs_after(const Value& absorbed) const {
    int count = large_inputs_ - (is_large_and_computed(absorbed) ? 1 : 0);
    for (const Value* input : absorbed.producer->inputs) {
      if (is_large_and_computed(*input) && !values_.contains(input)) ++count;
    }
    return count;
  }

  void absorb(Instr& instr) {
    members_.push_back(&instr);
    for (Value* input : instr.inputs) {
      const int uses = ++values_[input].uses;
      if (uses == 1 && is_large_and_computed(*input)) ++large_inputs_;
      if (uses == input->uses) ready_.push_back(input);
    }
  }

  void collect_inputs() {
    for (std::size_t step = 0; step < members_.size(); ++step) {
      for (Value* input : members_[step]->inputs) {
        Entry& entry = values_[input];
        if (entry.step >= 0 || entry.input >= 0) continue;
        entry.input = static_cast<int>(inputs_.size());
        inputs_.push_back(before_broadcast(input));
        skips_broadcast_ |= inputs_.back() != input;
      }
      values_[members_[step]->outputs[0]].step = static_cast<int>(step);
    }
  }

  const Value& result_;
  std::int64_t count_;
  std::vector<Instr*> members_;  // In the end, producers first.
  std::vector<Value*> ready_;    // Values whose uses are all inside the group.
  std::vector<Value*> inputs_;
  HashMap<const Value*, Entry> values_;
  int large_inputs_ = 0;
  bool skips_broadcast_ = false;
};

}  // namespace

void fuse_chains(Rewriter& rewriter, Instr& root) {
  if (fusible(root) == nullptr || root.outputs[0]->shape().num_elements() == 0) return;
  const Group group(root);
  if (!group.is_worthwhile()) return;
  rewriter.replace(root.outputs[0], rewriter.add("_FusedElementwise", group.inputs(),
                                                 {{"program", group.program()}}));
}

void register_fused_elementwise_op(OpRegistry& registry) {
  registry.add({.name = "_FusedElementwise",
                .inputs = {mixed_list("T")},
                .traits = {.elementwise = true, .internal = true},
                .infer = infer_chain,
                .prepare = prepare_fused,
                .gradient = kNoGradient});
}

}  // namespace kiln
