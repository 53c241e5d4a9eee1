// The engine behind every elementwise op. A program is a list of loops; it runs over the output in
// tiles that fit the first-level cache, and broadcasts its inputs on the way. A single op is a
// program of one step, and a fused chain is a longer one.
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

struct ProgramStep {
  kernels::Loop loop = nullptr;
  int arity = 0;
  // Counted through the kernel's inputs, and then through the results of the steps before this one.
  std::array<int, 3> operands = {0, 1, 2};
  DType dtype = DType::kInvalid;  // Of the result.
  float cycles = 0;               // For each element.
  bool has_parameter = false;     // If so, it follows the operands.
  LoopParameter parameter{};
};

// A kernel whose output is the result of the last step. Every input must broadcast to its shape.
Kernel prepare_program(PrepareContext& context, std::span<const ProgramStep> steps);

}  // namespace kiln
