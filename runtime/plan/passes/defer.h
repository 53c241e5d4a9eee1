// Ops whose input shapes, or plan-time values, are known only during the run. Each is planned then,
// as a program of its own, and planned again only when they change. The length of
// Unique's result, for example, depends on data, so whatever takes it is wrapped:
//
//   %1, %2 = Unique(%0) : int32 [?], int32 [6]
//   %3 = _PlannedInRun(%1) {original=Square} : int32 [?]
#pragma once

#include "runtime/plan/program.h"

namespace kiln {

bool must_defer(const OpContext& context);
// Turns the instruction into one that plans and runs the original.
void defer(Program& program, Instr& instr);
// The op of the original for a deferred instruction, else its own.
const OpDef& op_behind(const Instr& instr);
// The inputs that the instruction, or the original behind it, writes unless they are shared.
std::vector<int> inputs_changed_in_place(const Instr& instr);
// Only the variables among those.
std::vector<int> variables_updated_by(const Instr& instr);

}  // namespace kiln
