#include "runtime/plan/passes/planner.h"

#include <algorithm>

#include "runtime/plan/passes/fold.h"
#include "runtime/plan/passes/lower.h"
#include "runtime/plan/passes/schedule.h"
#include "runtime/plan/passes/specialize.h"

namespace kiln {
namespace {

enum class Direction : std::uint8_t { kInputsFirst, kResultsFirst };

void apply_rewrites(Program& program, RewriteFn Rewrites::* hook, Program::Phase phase,
                    Direction direction) {
  if (!program.environment().optimizations.fuse) return;
  program.set_phase(phase);
  std::vector<Instr*> order = program.order();
  if (direction == Direction::kResultsFirst) std::reverse(order.begin(), order.end());
  const std::size_t values_before = program.value_count();
  bool changed = false;
  for (Instr* instr : order) {
    const RewriteFn rewrite = instr->op->rewrites.*hook;
    if (rewrite == nullptr || instr->dead) continue;
    program.rewrite(rewrite, *instr);
    changed = changed || instr->dead || instr->outputs.front()->replacement != nullptr;
  }
  if (changed || program.value_count() != values_before) program.sort();
}

}  // namespace

Plan make_plan(const PlanRequest& request, const PlanEnvironment& environment) {
  Program program(environment);
  std::vector<VariableUse> variables = specialize(request, program);
  Plan plan = optimize_and_lower(program);
  plan.variables = std::move(variables);
  return plan;
}

Plan optimize_and_lower(Program& program) {
  using enum Program::Phase;
  program.sort();
  if (program.environment().optimizations.fuse) program.drop_unread();
  apply_rewrites(program, &Rewrites::simplify, kSimplify, Direction::kInputsFirst);
  apply_rewrites(program, &Rewrites::fuse, kFuse, Direction::kInputsFirst);
  std::vector<Hoisted> hoisted = hoist_invariants(program);
  if (!hoisted.empty()) program.sort();
  // A chain grows from its last op, which finds the longest ones in linear time.
  apply_rewrites(program, &Rewrites::fuse_chains, kFuse, Direction::kResultsFirst);
  schedule(program);
  return lower(program, std::move(hoisted));
}

}  // namespace kiln
