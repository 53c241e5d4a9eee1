#include "ops/nn/nn_ops.h"

#include "ops/registry.h"

namespace kiln {

void register_nn_ops(OpRegistry& registry) {
  register_batch_norm_ops(registry);
  register_channel_dot_op(registry);
  register_conv_ops(registry);
  register_cross_entropy_ops(registry);
  register_local_response_ops(registry);
  register_pool_ops(registry);
  register_softmax_ops(registry);
  register_top_k_ops(registry);
}

}  // namespace kiln
