// How an optimizer's fused update is defined: ApplyAdam and its like, with their Sparse and
// Resource forms. Each takes a variable, its slots, scalars and a gradient; a sparse one takes
// indices after that.
//
// SparseApplyMomentum takes (variable, accumulator, learning rate, gradient, indices, momentum):
// one slot, one scalar before the gradient, and one after. A slot is a variable in which an
// optimizer keeps state for each weight.
#pragma once

#include <cstdint>
#include <string>

#include "ops/kernels/loops/updates.h"
#include "runtime/op/op.h"

namespace kiln {

// An op's arithmetic, and where its inputs are.
struct ApplySignature {
  kernels::UpdateRule rule{};                     // One of the tuned loops in ops/kernels,
  const kernels::UpdateKernels* loops = nullptr;  // unless the op brings its own.
  int operations = 0;                             // For one element of the gradient.
  int slots = 0;
  int scalars_before = 0;  // Before the gradient.
  int scalars_after = 0;
  bool ends_with_step = false;  // Whether the last scalar is an int64.
  const char* flag = nullptr;   // The attribute behind Update::flag.
  bool flag_default = false;
  bool flag_is_new = false;  // Whether TensorFlow 1.14 lacks it, so that a node may too.
  // Throws for scalars that the op refuses.
  void (*check)(const double* scalars, bool flag) = nullptr;
  bool has_reference_form = true;  // If not, there is only the Resource form.
  bool sparse = false;

  int gradient() const { return 1 + slots + scalars_before; }
  int indices() const { return gradient() + 1; }
  int scalar_count() const { return scalars_before + scalars_after; }
  int scalar(int i) const { return 1 + slots + i + (i < scalars_before ? 0 : sparse ? 2 : 1); }
};

// Adds the op `name` and its Resource form.
void add_apply_op(OpRegistry& registry, const std::string& name, const ApplySignature& signature);
// Also adds the Sparse forms of both.
void add_dense_and_sparse_apply_ops(OpRegistry& registry, const std::string& name,
                                    ApplySignature signature);

}  // namespace kiln
