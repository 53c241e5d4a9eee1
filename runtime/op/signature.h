// Matching inputs with an op's signature.
#pragma once

#include <span>
#include <vector>

#include "runtime/op/op.h"

namespace kiln {

// The parameter that input `index` of `count` belongs to. Throws InvalidArgumentError if the op
// does not take that many.
const Param& param_of(const OpDef& op, int index, int count);

// The dtypes that the kernel handles, and the narrow ones that the planner widens to those.
DTypeSet accepted_dtypes(const OpDef& op, const Param& param);

// The index of the first parameter that the op uses in this way, or -1.
int find_param(const OpDef& op, Param::Use use);

// Checks the inputs against the signature, then applies the shape rule.
std::vector<TensorInfo> infer_outputs(const OpDef& op, const Attrs& attrs,
                                      std::span<const TensorInfo* const> inputs);

// The attributes that follow from the inputs, such as T and N.
Attrs derived_attrs(const OpDef& op, std::span<const TensorInfo* const> inputs);

// The attribute of an op with regions that lists the inputs which those regions write.
inline constexpr const char* kUpdatedInputs = "updated_inputs";

// The inputs that the op changes in place, in the order of the results that stand for them.
std::vector<int> updated_inputs(const OpDef& op, const Attrs& attrs, int input_count);

}  // namespace kiln
