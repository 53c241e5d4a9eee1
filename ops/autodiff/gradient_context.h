// What an op's gradient function sees. The function builds the gradient from public ops. It runs
// inside a Composite, so it need not give those ops names or locations.
#pragma once

#include <vector>

#include "kiln/graph.h"
#include "runtime/op/attrs.h"

namespace kiln {

// A gradient that is zero outside some rows: row indices[i] of a tensor of `dense_shape` gets
// values[i]. Indices are a vector, and may repeat.
struct SparseRows {
  Output values;
  Output indices;
  Output dense_shape;
};

class GradientContext {
 public:
  // The gradient of one tensor: dense, sparse, or neither if it has none.
  struct Gradient {
    Output dense;
    SparseRows rows;
  };

  // `output_gradients` is empty at an output that the loss does not depend on; `needed` says which
  // inputs lead back to what the caller asked for.
  GradientContext(const Operation& operation, std::vector<Output> output_gradients,
                  std::vector<bool> needed);

  const Operation& op() const { return operation_; }
  Graph graph() const { return operation_.graph(); }
  const Attrs& attrs() const { return attrs_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(output_gradients_.size()); }
  const Output& input(int index) const { return inputs_[index]; }
  Output output(int index = 0) const { return operation_.output(index); }

  // Whether the loss depends on the output.
  bool has_grad(int output) const { return static_cast<bool>(output_gradients_[output]); }
  // The gradient of the loss with respect to the output; zeros if there is none.
  Output grad(int output = 0);

  // Whether anything wants the input's gradient. Build nothing for one that is not wanted.
  bool needs(int input) const { return needed_[input]; }
  // Gives an input its gradient, in the input's shape. An input that is left out has none.
  void set(int input, const Output& gradient) { input_gradients_[input].dense = gradient; }
  void set_sparse(int input, const SparseRows& rows) { input_gradients_[input].rows = rows; }

  const std::vector<Gradient>& input_gradients() const { return input_gradients_; }

 private:
  Operation operation_;
  Attrs attrs_;
  std::vector<Output> inputs_;
  std::vector<Output> output_gradients_;
  std::vector<bool> needed_;
  std::vector<Gradient> input_gradients_;
};

}  // namespace kiln
