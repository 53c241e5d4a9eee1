// Leaves out an instruction that is only waited for, if it can neither fail nor have an effect.
//
// TensorFlow's training graphs wait for all the gradients of an op, also one that nothing reads,
// such as that of the input images:
//   %7 = Conv2DBackpropInput(%5, %6)         %7 = _Barrier() after %5, %6
//   %9 = ApplyAdam(...) after %7        =>   %9 = ApplyAdam(...) after %7
#include "runtime/base/hash_table.h"
#include "runtime/plan/passes/passes.h"

namespace kiln {
namespace {

// Once shapes are checked, only an integer (an index, a divisor) can make a pure op fail. A
// user's op may throw on anything.
bool is_harmless(const Instr& instr) {
  const int count = static_cast<int>(instr.inputs.size());
  for (int i = 0; i < count; ++i) {
    const DType dtype = instr.inputs[i]->dtype();
    if (!is_floating(dtype) && dtype != DType::kBool &&
        param_of(*instr.op, i, count).use != Param::Use::kPlanTime) {
      return false;
    }
  }
  return instr.op != &barrier_op() && !instr.op->traits.stateful && !instr.op->traits.is_custom &&
         !instr.deferred && updated_inputs(instr).empty();
}

}  // namespace

void passes::drop_unread(Compilation& compilation) {
  Program& program = compilation.program;
  const HashSet<const Instr*> targets(program.targets().begin(), program.targets().end());
  bool changed = false;
  for (auto next = program.order().rbegin(); next != program.order().rend(); ++next) {
    Instr& instr = **next;
    if (!is_unused(instr) || !is_harmless(instr) || targets.contains(&instr)) {
      continue;
    }
    for (Value* input : take_inputs(instr)) {
      --input->uses;
      instr.after.push_back(input);
    }
    turn_into_barrier(instr);
    changed = true;
  }
  if (changed) program.sort();
}

}  // namespace kiln
