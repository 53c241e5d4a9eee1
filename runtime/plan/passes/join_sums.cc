// Turns the terms that split_sums made into a running total, in the order that they were scheduled:
//
//   %6 = _Term(%2)
//   %5 = _Term(%1)                      =>   %5 = AddN(%2, %1)
//   %7 = _Term(%3)                           %7 = AddN(%5, %3)
//   %4 = _Barrier() after %5, %6, %7         %4 = _Alias(%7)
#include <algorithm>
#include <span>

#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::join_sums(Compilation& compilation) {
  if (compilation.sums.empty()) return;
  Program& program = compilation.program;
  std::vector<std::size_t> position(program.instr_count());
  for (std::size_t at = 0; at < program.order().size(); ++at) {
    position[program.order()[at]->id] = at;
  }
  const auto prepare_again = [&](const Instr& instr) {
    compilation.preparations.prepare(instr, program.environment());
  };
  for (WideSum& sum : compilation.sums) {
    std::ranges::sort(sum.terms, {}, [&](const Instr* term) { return position[term->id]; });
    // The first term needs no addition: the second takes its input.
    Instr& first = *sum.terms.front();
    first.dead = true;
    Value* total = first.inputs.front();
    for (Instr* term : std::span(sum.terms).subspan(1)) {
      term->op = sum.op;
      term->inputs.insert(term->inputs.begin(), total);
      total = term->outputs.front();
      total->shared_info = sum.whole->outputs.front()->shared_info;
      total->uses = 1;
      prepare_again(*term);
    }
    sum.whole->op = &alias_op();
    sum.whole->inputs = {total};
    sum.whole->after.clear();  // The order is final, so control edges have done their work.
    prepare_again(*sum.whole);
  }
  std::erase_if(program.order(), [](const Instr* instr) { return instr->dead; });
  // read_before_update may have made an update wait for a first term.
  for (Instr* instr : program.order()) {
    std::erase_if(instr->after, [](const Value* value) {
      return value->producer != nullptr && value->producer->dead;
    });
  }
}

}  // namespace kiln
