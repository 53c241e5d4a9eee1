// One function for each source file, which register_nn_ops() calls.
#pragma once

#include "runtime/graph/op.h"

namespace kiln {

void register_batch_norm_ops(OpRegistry& registry);
void register_channel_dot_op(OpRegistry& registry);
void register_conv_ops(OpRegistry& registry);
void register_cross_entropy_ops(OpRegistry& registry);
void register_local_response_ops(OpRegistry& registry);
void register_pool_ops(OpRegistry& registry);
void register_softmax_ops(OpRegistry& registry);
void register_top_k_ops(OpRegistry& registry);

}  // namespace kiln
