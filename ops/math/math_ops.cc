#include "ops/math/math_ops.h"

#include "ops/registry.h"

namespace kiln {

void register_math_ops(OpRegistry& registry) {
  register_unary_ops(registry);
  register_arithmetic_ops(registry);
  register_division_ops(registry);
  register_logic_ops(registry);
  register_cast_op(registry);
  register_check_numerics_op(registry);
  register_activation_ops(registry);
  register_derivative_ops(registry);
  register_add_n_op(registry);
  register_bias_ops(registry);
  register_clip_op(registry);
  register_fused_elementwise_op(registry);
  register_unbroadcast_op(registry);
  register_reduction_ops(registry);
  register_arg_extreme_ops(registry);
  register_scan_ops(registry);
  register_segment_ops(registry);
  register_matmul_ops(registry);
  register_einsum_ops(registry);
}

}  // namespace kiln
