// The engine behind every elementwise op. A formula is a list of operations, each of which is one
// loop over its operands. A single op is a formula of one operation, and a fused chain is a longer
// one. With the inputs x, y and z numbered 0 to 2, tanh(x * y + z) is
//
//   3: mul(0, 1)    4: add(3, 2)    5: tanh(4)
//
// The kernel runs the whole formula on one tile of the output (see tiling.h) before it goes on to
// the next. So the results 3 and 4 never exist in full: each is held in a register, which here is
// a buffer of one tile that stays in the first-level cache.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ops/kernels/loops/elementwise.h"
#include "runtime/op/kernel.h"

namespace kiln {

// A scalar in the dtype of the loop that reads it, such as LeakyRelu's alpha.
union LoopParameter {
  double as_double;
  float as_float;
};

struct FormulaOperation {
  kernels::Loop loop = nullptr;
  int arity = 0;
  // The kernel's inputs are numbered first, and then the results of the earlier operations.
  std::array<int, 3> operands = {0, 1, 2};
  DType dtype = DType::kInvalid;  // Of the result.
  float cycles = 0;               // For each element.
  bool has_parameter = false;     // If so, the loop takes it after the operands.
  LoopParameter parameter{};
};

// A kernel whose output is the result of the last operation. Every input must broadcast to the
// output's shape.
Kernel prepare_formula(PrepareContext& context, std::span<const FormulaOperation> formula);

}  // namespace kiln
