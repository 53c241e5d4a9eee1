// What the ops on batches of matrices share. The last two dimensions of a tensor are a matrix, and
// those before them are the batch. An op's kernel is a function of one position in the batch:
//
//   template <class T>
//   void square(const Task& task) {
//     const Matrix<T> a = task.input<T>(0);
//     task.set_output(0, multiply(a, a));
//   }
//   ... .prepare = prepare_batch<square<double>, square<Complex>>
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "ops/extended/linalg/algebra.h"
#include "runtime/op/op.h"

namespace kiln::inline linalg {

inline constexpr Param kMatrices = input("T", kFloats | kComplexes);

struct BatchLayout;

// One position in the batch, during a run.
class Task {
 public:
  Task(const BatchLayout& layout, const RunContext& run, std::int64_t position)
      : layout_(layout), run_(run), position_(position) {}

  const RunContext& run() const { return run_; }
  Precision precision() const;
  // A bool attribute; false if the node lacks it.
  bool flag(std::string_view name) const;

  // T is double for a real dtype, and Complex for a complex one.
  template <class T>
  Matrix<T> input(int index) const;
  // Writes the elements row by row, in the output's dtype. Does nothing for an empty output.
  template <class T>
  void set_output(int index, const Matrix<T>& value) const;
  void fill_output(int index, double value) const;

 private:
  const BatchLayout& layout_;
  const RunContext& run_;
  std::int64_t position_;
};

using TaskFn = void (*)(const Task&);

// Calls `compute` at each position, unless all outputs are empty. The inputs' batches broadcast.
Kernel make_batch_kernel(PrepareContext& context, TaskFn compute);

template <TaskFn kReal, TaskFn kComplex>
Kernel prepare_batch(PrepareContext& context) {
  return make_batch_kernel(context, is_complex(context.dtype(0)) ? kComplex : kReal);
}

// A shape, as its batch and the sizes of one matrix.
struct MatrixShape {
  // `what` names the tensor in the error for a rank below 2.
  MatrixShape(const Shape& shape, std::string_view what);
  // Also requires as many rows as columns.
  static MatrixShape square(const Shape& shape);

  // The batch, followed by `dims`.
  Shape with(std::initializer_list<std::int64_t> dims) const;
  Shape whole() const { return with({rows, cols}); }
  // The length of the diagonal.
  std::int64_t shorter_side() const;

  Shape batch;
  std::int64_t rows;
  std::int64_t cols;
};

// The shape rule of an op from square matrices to others of their size.
void infer_square(InferContext& context);

// The shape of input `index`, which holds right-hand sides for `equations` equations and has the
// given batch; or, if `broadcasts`, one that broadcasts with it. The result has the common batch.
MatrixShape right_hand_sides(const OpContext& context, int index, const Shape& batch,
                             std::int64_t equations, bool broadcasts = false);

// For an op that takes kOperations for each element of input 0 and each row or column of its
// matrix, whichever are fewer.
double cubic_operations(const SizedContext& context);
template <int kOperations>
double cubic_cost(const SizedContext& context) {
  return kOperations * cubic_operations(context);
}

// Adds the op under its own name and with "Batch" in front, as TensorFlow 0.10 called it.
void add_with_batch_alias(OpRegistry& registry, OpDef op);

}  // namespace kiln::inline linalg
