// Ops that add to a part of a sum, such as one slice, and leave the rest of it untouched. Input 0
// is the sum so far. ops/math/add_parts.h says where the planner uses them.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "runtime/op/op.h"

namespace kiln {

inline constexpr DTypeSet kPartSumDTypes = kFloats | kComplexes;

// Ends the name of an op's second form, for a sum that comes from outside the plan, such as a loop
// value. That form takes over the sum's buffer if nothing else holds it.
inline constexpr std::string_view kOfGivenSum = "OfGiven";

// Adds both forms of the op. `op` needs only a name, its inputs and `prepare`.
void add_part_sum_op(OpRegistry& registry, OpDef op);

// The kernel of either form. `add` gets the address of the result, which holds the sum so far.
Kernel prepare_part_sum(PrepareContext& context, std::function<void(RunContext&, std::byte*)> add);

}  // namespace kiln
