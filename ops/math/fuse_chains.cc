// Joins elementwise ops into one formula (see formula.h), so that what passes between them stays in
// the cache.
//
// The planner visits consumers first. A group starts at its last op, the root, and takes in each
// producer whose every use is inside the group:
//
//   %a = Mul(%x, %y)
//   %b = AddV2(%a, %z)     becomes     %c = _FusedElementwise(%x, %y, %z) {formula=mul,add,tanh}
//   %c = Tanh(%b)
//
// If anything else read %a, the Mul would stay outside, and %a would be an input of the group. So a
// group has one result, cannot close a cycle and computes nothing twice, and the work of fusing is
// linear in the size of the graph.
//
// If an input is a product that only the group reads, the group becomes part of its epilogue.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "ops/common/fused_product.h"
#include "ops/math/elementwise.h"
#include "ops/math/fused_formula.h"
#include "runtime/base/flat_map.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// Longer formulas gain nothing more, and would need more registers than the cache holds.
constexpr std::size_t kMaxOperations = 256;
// A fused kernel needs all its inputs at once. Unfused, a long sum of large tensors can free each
// term as soon as it is added. So a group takes only a few computed inputs above this size.
constexpr std::int64_t kLargeElements = 4096;
constexpr int kMaxLargeInputs = 6;

// The instruction's row, if it may be part of a formula.
const ElementwiseOp* fusible(const Instr& instr) {
  if (instr.is("AddN") && instr.inputs.size() == 2) return &addition();
  const ElementwiseOp* op = as_elementwise(*instr.op);
  if (op == nullptr) return nullptr;
  return op->integers_can_fail && kAllIntegers.contains(instr.inputs[0]->dtype()) ? nullptr : op;
}

// If `value` only repeats a smaller tensor, that tensor: a formula broadcasts its inputs by itself.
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

// The instructions that become one formula, and the values that they read from outside.
class Group {
 public:
  explicit Group(Instr& root) : count_(root.outputs[0]->shape().num_elements()) {
    absorb(root);
    while (!ready_.empty() && members_.size() < kMaxOperations) {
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

  std::shared_ptr<FusedFormula> formula() const {
    auto formula = std::make_shared<FusedFormula>();
    formula->reserve(members_.size());
    for (const Instr* member : members_) {
      const ElementwiseOp& op = *fusible(*member);
      FormulaOperation operation = make_operation(op, member->inputs.back()->dtype(),
                                                  member->outputs[0]->dtype(), *member->attrs);
      for (int k = 0; k < operation.arity; ++k) {
        const Entry& entry = values_.find(member->inputs[k])->second;
        operation.operands[k] =
            entry.member < 0 ? entry.input : static_cast<int>(inputs_.size()) + entry.member;
      }
      formula->append(op, operation);
    }
    return formula;
  }

  // The index of an input that is a product's result and has no other reader, or -1.
  int product_input() const {
    const auto found = std::ranges::find_if(inputs_, [this](const Value* input) {
      const auto entry = values_.find(input);
      return entry != values_.end() && entry->second.uses == input->uses &&
             input->shape().num_elements() == count_ && product_open_to_chain(*input) != nullptr;
    });
    return found != inputs_.end() ? static_cast<int>(found - inputs_.begin()) : -1;
  }

 private:
  // What the group knows of a value that a member reads or computes.
  struct Entry {
    int uses = 0;     // How often the members read it.
    int member = -1;  // The index of the member that computes it, if one does.
    int input = -1;   // Otherwise, its index among the group's inputs.
  };

  bool is_large_and_computed(const Value& value) const {
    return value.producer != nullptr && value.shape().num_elements() > kLargeElements;
  }

  bool can_absorb(const Value& value) const {
    // made_by() gives null for a producer that rewrites may not look into.
    if (value.producer == nullptr || value.made_by(value.producer->op->name) == nullptr) {
      return false;
    }
    // A tensor that the group broadcasts would be computed again for each repetition.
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
    inputs_.reserve(values_.size());
    for (std::size_t member = 0; member < members_.size(); ++member) {
      for (Value* input : members_[member]->inputs) {
        Entry& entry = values_[input];
        if (entry.member >= 0 || entry.input >= 0) continue;
        entry.input = static_cast<int>(inputs_.size());
        inputs_.push_back(before_broadcast(input));
        skips_broadcast_ |= inputs_.back() != input;
      }
      values_[members_[member]->outputs[0]].member = static_cast<int>(member);
    }
  }

  std::int64_t count_;
  absl::InlinedVector<Instr*, 8> members_;  // In the end, producers first.
  absl::InlinedVector<Value*, 8> ready_;    // Values whose uses are all inside the group.
  std::vector<Value*> inputs_;
  FlatMap<const Value*, Entry> values_;
  int large_inputs_ = 0;
  bool skips_broadcast_ = false;
};

// Makes the group a part of the epilogue of the product in its input `product`, if it can be.
bool join_product(Rewriter& rewriter, const Group& group, int product, Value* result) {
  const std::shared_ptr<const FusedFormula> formula = group.formula();
  const auto is_narrow = [](DType dtype) {
    return kNumbersAndBool.contains(dtype) && size_of(dtype) <= sizeof(float);
  };
  if (result->dtype() != DType::kFloat32 ||
      std::ssize(group.inputs()) > kernels::Chain::kMaxOperands + 1 ||
      std::ssize(formula->operations()) > kernels::Chain::kMaxSteps ||
      !std::ranges::all_of(group.inputs(), is_narrow, &Value::dtype) ||
      !std::ranges::all_of(formula->operations(), is_narrow, &FormulaOperation::dtype)) {
    return false;
  }
  ChainAfterProduct chain = {.product = group.inputs()[product],
                             .result = result,
                             .operands = group.inputs(),
                             .types = {formula->types().begin(), formula->types().end()},
                             .cost = formula->element_cost()};
  chain.operands.erase(chain.operands.begin() + product);
  for (const FormulaOperation& operation : formula->operations()) {
    kernels::Chain::Step step = {operation.loop, operation.arity, operation.operands};
    // The product moves to the front of the inputs.
    for (int& operand : step.operands) {
      if (operand <= product) operand = operand == product ? 0 : operand + 1;
    }
    if (operation.has_parameter) step.parameter = operation.parameter.as_float;
    chain.steps.push_back(step);
  }
  return append_chain(rewriter, std::move(chain));
}

}  // namespace

void fuse_chains(Rewriter& rewriter, Instr& root) {
  // Which tensors count as large changes with the sizes, but that affects no result.
  rewriter.follows_sizes();
  if (fusible(root) == nullptr || root.outputs[0]->shape().num_elements() == 0) return;
  const Group group(root);
  const int product = group.product_input();
  if (product >= 0 && join_product(rewriter, group, product, root.outputs[0])) return;
  if (!group.is_worthwhile()) return;
  rewriter.replace(root.outputs[0], rewriter.add("_FusedElementwise", group.inputs(),
                                                 {{FusedFormula::kName, group.formula()},
                                                  {"shape", root.outputs[0]->shape()}}));
}

}  // namespace kiln
