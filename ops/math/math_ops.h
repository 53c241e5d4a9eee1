// What the source files of elementwise ops and reductions share.
#pragma once

#include "runtime/graph/op.h"

namespace kiln {

struct ElementwiseOp;

void register_unary_ops(OpRegistry& registry);
void register_arithmetic_ops(OpRegistry& registry);
void register_division_ops(OpRegistry& registry);
void register_logic_ops(OpRegistry& registry);
void register_cast_op(OpRegistry& registry);
void register_check_numerics_op(OpRegistry& registry);
void register_activation_ops(OpRegistry& registry);
void register_derivative_ops(OpRegistry& registry);
void register_add_n_op(OpRegistry& registry);
void register_bias_ops(OpRegistry& registry);
void register_clip_op(OpRegistry& registry);
void register_fused_elementwise_op(OpRegistry& registry);
void register_unbroadcast_op(OpRegistry& registry);
void register_reduction_ops(OpRegistry& registry);
void register_arg_extreme_ops(OpRegistry& registry);
void register_scan_ops(OpRegistry& registry);
void register_segment_ops(OpRegistry& registry);
void register_matmul_ops(OpRegistry& registry);
void register_einsum_ops(OpRegistry& registry);

// The row of AddV2, for the other ops that add.
const ElementwiseOp& addition();

}  // namespace kiln
