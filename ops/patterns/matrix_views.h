// Batches of matrices as the ops around a product arrange them. Attention's heads are cut out of a
// tensor by a Reshape and a Transpose, and a kernel can read them where they lie instead.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/plan/rewriter.h"

namespace kiln {

// The matrices in a value's last two axes, or their transposes.
struct Oriented {
  Value* value = nullptr;
  bool transposed = false;

  Oriented flipped() const { return {value, !transposed}; }
};

// Matrices that are Transpose(tensor, order), with their batch in any number of axes.
struct MatrixView {
  Value* tensor = nullptr;
  std::vector<std::int64_t> order;

  bool operator==(const MatrixView& other) const = default;
  bool has_contiguous_rows() const { return order.back() + 1 == std::ssize(order); }
};

// Whether the op is a float32 matrix product in which neither batch is repeated.
bool is_plain_product(const Instr& instr);
// What such a product multiplies on that side, 0 or 1.
Oriented factor_of(const Instr& product, int side);

// Whether the op only regroups the batch of its input 0.
bool keeps_matrices(const Instr& instr);
// Whether it only transposes each matrix.
bool transposes_matrices(Rewriter& rewriter, const Instr& instr);

// Where the matrices come from, before any transposes.
MatrixView source_of(Rewriter& rewriter, Oriented matrices);
// The tensor that they go to, after any transposes that only read them.
MatrixView destination_of(Rewriter& rewriter, Oriented matrices);

}  // namespace kiln
