// Splits a wide AddN into its terms, so that the scheduler can add each as soon as it exists.
// Otherwise all the terms of a gradient that many branches share would be live at once.
//
//   %4 = AddN(%1, %2, %3)   =>   %5 = _Term(%1)
//                                %6 = _Term(%2)
//                                %7 = _Term(%3)
//                                %4 = _Barrier() after %5, %6, %7
//
// The terms do not wait for one another. Once they have an order, join_sums chains them.
#include <utility>

#include "runtime/op/key.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/size_trace.h"

namespace kiln {
namespace {

// A smaller sum costs more in kernel calls than it saves in memory.
constexpr std::size_t kSmallestSumSplit = kSmallTensorBytes / 4;

// It gives only a token, so it allocates nothing, and the scheduler runs it as early as it can.
const OpDef& term_op() {
  static const OpDef* const op = new OpDef{.name = "_Term",
                                           .inputs = {input("T", kStorable)},
                                           .traits = {.internal = true},
                                           .prepare = [](PrepareContext&) { return Kernel(); }};
  return *op;
}

std::int64_t is_large_sum(std::span<const Shape> sum, std::span<const std::int64_t> element_bytes) {
  const auto fewest = static_cast<std::int64_t>(kSmallestSumSplit) / element_bytes[0];
  return sum[0].num_elements() >= fewest ? 1 : 0;
}

bool is_wide_sum(const Program& program, const Instr& instr) {
  if (!instr.op->traits.accumulates || instr.inputs.size() <= 2) return false;
  const Value& sum = *instr.outputs.front();
  SizeSteps::SizeGuard size{
      is_large_sum, {sum.shape()}, {static_cast<std::int64_t>(size_of(sum.dtype()))}, 0};
  const bool is_wide = is_large_sum(size.shapes, size.parameters) != 0;
  if (SizeTrace* trace = program.trace()) {
    // The schedule orders the terms, which decides how they round, and it depends on every size.
    is_wide ? trace->give_up() : trace->note_guard(std::move(size));
  }
  return is_wide;
}

}  // namespace

void passes::split_sums(Compilation& compilation) {
  Program& program = compilation.program;
  for (Instr* whole : program.order()) {
    if (!is_wide_sum(program, *whole)) continue;
    WideSum sum{.whole = whole, .op = std::exchange(whole->op, &barrier_op())};
    for (Value* input : take_inputs(*whole)) {
      Instr& term = program.append(term_op(), whole->attrs, {input}, {}, whole->origin, {});
      whole->after.push_back(term.outputs.front());
      sum.terms.push_back(&term);
    }
    compilation.sums.push_back(std::move(sum));
  }
  if (!compilation.sums.empty()) program.sort();
}

}  // namespace kiln
