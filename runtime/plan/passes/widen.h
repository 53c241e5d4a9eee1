// Runs an op on dtypes that its kernel is not compiled for, by converting around it:
//
//   %3 = Tanh(%2) : float16       =>    %4 = Cast(%2) : float32
//                                       %5 = Tanh(%4) : float32
//                                       %3 = Cast(%5) : float16
//
// So each op rounds once, as in TensorFlow. The conversions are ordinary instructions: they fuse
// into elementwise chains, and those of weights are computed once and kept.
#pragma once

#include <optional>
#include <vector>

#include "runtime/plan/passes/builder.h"

namespace kiln {

// The values that stand for `outputs`; nothing if the kernel takes the inputs as they are.
std::optional<ValueList> widen(Builder& builder, Program& program, const OpContext& context,
                               const ValueList& inputs, const std::vector<Value*>& after,
                               const std::vector<TensorInfo>& outputs, const Node* origin);

}  // namespace kiln
