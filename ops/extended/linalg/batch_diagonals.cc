// The names that TensorFlow 0.10 had for the core's ops on the diagonals of matrices.
#include <string>
#include <utility>

#include "runtime/op/op.h"

namespace kiln {

void register_batch_diagonal_ops(OpRegistry& registry) {
  for (const std::string name :
       {"MatrixDiag", "MatrixDiagPart", "MatrixSetDiag", "MatrixBandPart"}) {
    OpDef op = registry.get(name);
    op.name = "Batch" + name;
    if (name == "MatrixBandPart") op.inputs[1] = op.inputs[2] = input(DType::kInt64);
    registry.add(std::move(op));
  }
}

}  // namespace kiln
