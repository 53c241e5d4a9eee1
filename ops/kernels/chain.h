/// \file
/// Elementwise operations that a kernel applies in place to a piece of its result, while that is
/// still in the first cache. They are the general form of the epilogue in loops/tile.h.
///
/// The piece is value 0, the operands come next, and then the result of each step. With one operand
/// y, x * sigmoid(x + y) is
///
///     2: add(0, 1)    3: sigmoid(2)    4: mul(0, 3)
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/workers.h"

namespace kiln::kernels {

/// A matrix that a chain reads. A stride of 0 repeats it along that axis.
struct ChainOperand {
  const std::byte* data;
  int64_t row_bytes;
  int64_t column_bytes;  ///< The size of an element, at most a float's; or 0.
};

class Chain {
 public:
  static constexpr int kMaxOperands = 12;
  static constexpr int kMaxSteps = 32;

  struct Step {
    Loop loop = nullptr;
    int arity = 0;
    std::array<int, 3> operands{};
    std::optional<float> parameter{};  ///< The loop takes it after the operands.
  };
  using Operands = std::array<ChainOperand, kMaxOperands>;

  /// There is at least one step. The last gives floats, and none gives anything larger.
  Chain(int operand_count, std::vector<Step> steps);

  int operand_count() const { return operand_count_; }
  const std::vector<Step>& steps() const { return steps_; }

  /// Replaces a piece of a matrix, which starts at `values` and has rows `stride` apart. `rows` and
  /// `columns` say where it lies in the operands.
  void apply(const Operands& operands, float* values, int64_t stride, Range rows,
             Range columns) const;

 private:
  class Pass;

  int operand_count_;
  std::vector<Step> steps_;
  std::vector<int> buffers_;  // Where each step but the last puts its result.
  int buffer_count_ = 0;
};

/// A chain in one run. It is left uninitialized, since most products have none.
struct BoundChain {
  const Chain* chain;
  Chain::Operands operands;
};

}  // namespace kiln::kernels
