// The attributes of _Attention and _AttentionGrad, which attention.cc makes and attention_ops.cc
// runs.
//
// The inputs are the queries, the keys, the values and, for the gradient, the gradient of the
// result. Then come the operands of the chains that adjust the scores. The outputs are the result,
// or the gradients of the first three inputs.
#pragma once

#include <array>
#include <string>

#include "runtime/base/check.h"

namespace kiln::attention_attrs {

// A ChainAttr for each kernels::ScoreStage that has one.
inline constexpr std::array kChains = {"logits", "weights", "weights_gradient", "logits_gradient"};

// The MatrixView::order of a tensor.
inline std::string input_order(int index) { return cat("input_order_", index); }
inline std::string output_order(int index) { return cat("output_order_", index); }

inline std::string output_shape(int index) { return cat("shape_", index); }

// The shape of the scores, which a chain's operand in this input broadcasts to. A scalar has none.
inline std::string scores_shape(int input) { return cat("scores_", input); }

}  // namespace kiln::attention_attrs
