// The rewrites of the pass `recognize`. Each is the Rewrites::recognize of the ops at the core of a
// pattern, and does nothing if the pattern is not there or its Optimizations switch is off.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

// From a Sigmoid, an Erf, a Relu or the like: GELU, swish, hard swish and PReLU, and the gradients
// of the first two.
void recognize_activation(Rewriter& rewriter, Instr& core);

// From a Rsqrt, a Sqrt or a Pow: a layer norm or an RMS norm over the last axis, and its gradients.
void recognize_layer_norm(Rewriter& rewriter, Instr& core);

// From a Softmax: attention, and its gradients.
void recognize_attention(Rewriter& rewriter, Instr& softmax);

// From a BatchMatMulV2: the sum of a batch of products x' * g, which is the gradient of a matrix
// that the whole batch shares. It is one product of all their rows.
void recognize_summed_products(Rewriter& rewriter, Instr& product);

}  // namespace kiln
