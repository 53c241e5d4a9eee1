// Matching inputs with an op's signature.
#pragma once

#include <span>
#include <vector>

#include "runtime/graph/node.h"

namespace kiln {

// The parameter that input `index` of `count` belongs to. Throws InvalidArgumentError if the op
// does not take that many.
const Param& param_of(const OpDef& op, int index, int count);

// Checks the inputs against the signature, then applies the shape rule.
std::vector<TensorInfo> infer_outputs(const OpDef& op, const Attrs& attrs,
                                      std::span<const TensorInfo* const> inputs);

// The attributes that follow from a runnable node's inputs, such as T and N.
Attrs derived_attrs(const Node& node);

}  // namespace kiln
