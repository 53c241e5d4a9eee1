// The cross-entropies. Both ops take matrices, and give the loss of each row and its gradient with
// respect to the logits.
#include <cmath>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/normalize.h"
#include "ops/nn/softmax.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

constexpr const char* kDense = "SoftmaxCrossEntropyWithLogits";
constexpr const char* kSparse = "SparseSoftmaxCrossEntropyWithLogits";

void add_outputs(InferContext& context, const Shape& logits) {
  context.add_output(context.dtype(0), {logits[0]});
  context.add_output(context.dtype(0), logits);
}

void infer_dense(InferContext& context) {
  add_outputs(context, with_rank(broadcast_shapes(context.shape(0), context.shape(1)), 2,
                                 "the logits and the labels"));
}

void infer_sparse(InferContext& context) {
  const Shape logits = with_rank(context.shape(0), 2, "the logits");
  const Shape labels = with_rank(context.shape(1), 1, "the labels");
  require(logits[1] != 0, "the logits must have at least one class");
  add_outputs(context, {merge_dims(logits[0], labels[0], "the rows of the logits and the labels"),
                        logits[1]});
}

// The kernel needs logits and labels of one shape.
void expand_broadcast(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (instr.inputs[0]->shape() == instr.inputs[1]->shape()) return;
  const Shape& shape = instr.outputs[1]->shape();
  Value* sizes = rewriter.sizes(shape.dims());
  const std::vector<Value*> results =
      rewriter.add_outputs(kDense, {rewriter.add("BroadcastTo", {instr.inputs[0], sizes}),
                                    rewriter.add("BroadcastTo", {instr.inputs[1], sizes})});
  for (const int index : {0, 1}) rewriter.replace(instr.outputs[index], results[index]);
}

Kernel prepare_dense(PrepareContext& context) {
  const std::int64_t rows = context.output_shape(1)[0];
  const std::int64_t classes = context.output_shape(1)[1];
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    const auto* loops = &kernels::loops_for<T>(kernels::table<kernels::NormalizeKernels>());
    return [=](RunContext& run) {
      const auto score_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
        for (std::int64_t row = begin; row < end; ++row) {
          const std::int64_t at = row * classes;
          run.output<T>(0)[row] =
              classes == 0 ? 0
                           : loops->cross_entropy(run.input<T>(0) + at, run.input<T>(1) + at,
                                                  run.output<T>(1) + at, classes);
        }
      };
      run.parallel_ranges(rows, softmax_cycles(classes), score_rows);
    };
  });
}

template <class T, class Label>
Kernel sparse_kernel(PrepareContext& context) {
  const std::int64_t rows = context.shape(0)[0];
  const std::int64_t classes = context.shape(0)[1];
  const auto* loops = &kernels::loops_for<T>(kernels::table<kernels::NormalizeKernels>());
  context.allow_in_place(1, 0);
  return [=](RunContext& run) {
    const Label* labels = run.input<Label>(1);
    for (std::int64_t row = 0; row < rows; ++row) {
      require(labels[row] >= 0 && labels[row] < classes, "Received a label value of ", labels[row],
              " which is outside the valid range of [0, ", classes, "), in row ", row);
    }
    const auto score_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t row = begin; row < end; ++row) {
        const T* logits = run.input<T>(0) + (row * classes);
        T* gradient = run.output<T>(1) + (row * classes);
        const T chosen = logits[labels[row]];
        const kernels::Normalizer<T> normalizer = loops->softmax(logits, gradient, classes);
        gradient[labels[row]] -= 1;
        run.output<T>(0)[row] = std::log(normalizer.sum) - (chosen - normalizer.largest);
      }
    };
    run.parallel_ranges(rows, softmax_cycles(classes), score_rows);
  };
}

Kernel prepare_sparse(PrepareContext& context) {
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() {
    return dispatch<kIndices>(context.dtype(1),
                              [&]<class Label>() { return sparse_kernel<T, Label>(context); });
  });
}

// Beyond the softmax, each class takes a multiply-add for the loss and a subtraction of its label.
double dense_cost(const SizedContext& context) {
  return (kSoftmaxCost + kMultiplyAddCost + 1) * known_elements(context.output_shape(1));
}

double sparse_cost(const SizedContext& context) {
  return kSoftmaxCost * known_elements(context.output_shape(1));
}

// Output 1 is itself a gradient, so a gradient flows into it only when differentiating twice.
Output logits_gradient(GradientContext& context) {
  Output first_order = ops::expand_dims(context.grad(0), -1) * context.output(1);
  if (!context.has_grad(1)) return first_order;
  return first_order + softmax_backward(ops::softmax(context.input(0)), context.grad(1));
}

void dense_gradient(GradientContext& context) {
  if (context.needs(0)) context.set(0, unbroadcast(logits_gradient(context), context.input(0)));
  if (!context.needs(1)) return;
  const Output weights = -ops::expand_dims(context.grad(0), -1);
  Output gradient = weights * ops::log_softmax(context.input(0));
  if (context.has_grad(1)) gradient -= context.grad(1);
  context.set(1, unbroadcast(gradient, context.input(1)));
}

void sparse_gradient(GradientContext& context) { context.set(0, logits_gradient(context)); }

Output leading_sizes(const Output& tensor) { return shape_tensor(tensor)[Slice(0, -1)]; }

// A matrix with one row for each position before the last axis.
Output as_matrix(const Output& tensor) {
  if (tensor.shape().rank() == 2) return tensor;
  return ops::reshape(tensor, {ops::reduce_prod(leading_sizes(tensor)), shape_tensor(tensor)[-1]});
}

// Gives `values`, one for each row of as_matrix(tensor), the tensor's shape without its last axis.
Output like_rows_of(const Output& values, const Output& tensor) {
  return tensor.shape().rank() == 2 ? values : ops::reshape(values, leading_sizes(tensor));
}

// The other axes keep their order.
Output move_axis_last(const Output& tensor, int axis) {
  if (axis == -1) return tensor;
  const int rank = tensor.shape().rank();
  require(rank >= 0, "a cross-entropy along axis ", axis, " needs tensors of known rank");
  const int moved = normalize_axis(axis, rank);
  if (moved == rank - 1) return tensor;
  std::vector<std::int32_t> order;
  for (int i = 0; i < rank; ++i) {
    if (i != moved) order.push_back(i);
  }
  order.push_back(moved);
  return ops::transpose(tensor, order);
}

}  // namespace

void register_cross_entropy_ops(OpRegistry& registry) {
  registry.add({.name = kDense,
                .inputs = {input("T", kFloats), input("T", kFloats)},
                .infer = infer_dense,
                .prepare = prepare_dense,
                .cost = dense_cost,
                .gradient = dense_gradient,
                .rewrites = {.expand = expand_broadcast}});
  registry.add({.name = kSparse,
                .inputs = {input("T", kFloats), input("Tlabels", kIndices)},
                .infer = infer_sparse,
                .prepare = prepare_sparse,
                .cost = sparse_cost,
                .gradient = sparse_gradient});
}

namespace ops {

Output softmax_cross_entropy_with_logits(const Operand& labels, const Operand& logits,
                                         const SoftmaxOptions& options, Location where) {
  const Composite composite("softmax_cross_entropy_with_logits", {labels, logits}, options.name,
                            where);
  require_min_rank(shape_of(logits), 1, "the logits");
  require_min_rank(shape_of(labels), 1, "the labels");
  // Flattening would hide leading sizes that differ but have the same product.
  broadcast_shapes(shape_of(labels), shape_of(logits));
  const Output scores = move_axis_last(composite.tensor(logits), options.axis);
  Output targets = composite.tensor(labels, scores.dtype());
  if (targets.dtype() != scores.dtype()) targets = cast(targets, scores.dtype());
  const Output loss =
      add_tensor(kDense, {as_matrix(scores), as_matrix(move_axis_last(targets, options.axis))});
  return composite.result(like_rows_of(loss, scores));
}

Output sparse_softmax_cross_entropy_with_logits(const Operand& labels, const Operand& logits,
                                                const OpOptions& options, Location where) {
  const Composite composite(kSparse, {labels, logits}, options.name, where);
  const Output scores = composite.tensor(logits);
  const Output targets = composite.tensor(labels);
  const Shape shape = scores.shape();
  require_min_rank(shape, 1, "the logits");
  if (shape.has_rank()) {
    merge_shapes(targets.shape(), sub_shape(shape, 0, shape.rank() - 1),
                 "the shapes of the labels and of the logits without their last axis");
  }
  if (shape.rank() == 2) return composite.result(add_tensor(kSparse, {scores, targets}));
  const Output loss = add_tensor(kSparse, {as_matrix(scores), reshape(targets, {-1})});
  return composite.result(like_rows_of(loss, scores));
}

// max(x, 0) - x * z + log(1 + exp(-|x|)). With where() for max and abs, the gradient is right at 0.
Output sigmoid_cross_entropy_with_logits(const Operand& labels, const Operand& logits,
                                         const OpOptions& options, Location where) {
  const Composite composite("logistic_loss", {labels, logits}, options.name, where);
  const Output x = composite.tensor(logits);
  const Output z = composite.tensor(labels, x.dtype());
  merge_shapes(z.shape(), x.shape(), "the shapes of the labels and the logits");
  const Output positive = x >= 0;
  const Output rectified = ops::where(positive, x, 0);
  const Output linear = rectified - x * z;
  return composite.result(linear + log1p(exp(ops::where(positive, -x, x))));
}

}  // namespace ops
}  // namespace kiln
