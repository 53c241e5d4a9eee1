// What the TensorScatter ops share. Their inputs are a tensor, indices and updates.
#pragma once

#include "ops/array/row_loops.h"
#include "runtime/op/op.h"

namespace kiln {

void infer_tensor_scatter(InferContext& context);

// A kernel that copies the tensor, and then has `apply` combine each row of updates into it.
Kernel prepare_tensor_scatter_with(PrepareContext& context, RowFn apply);

}  // namespace kiln
