// Softmax and LogSoftmax, along the last axis.
#include "ops/nn/softmax.h"

#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array/layout.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/normalize.h"
#include "ops/kernels/loops/rows.h"
#include "ops/patterns/patterns.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_softmax(InferContext& context) {
  require_min_rank(context.shape(0), 1, "the logits");
  context.add_output(context.dtype(0), context.shape(0));
}

template <bool kLog>
Kernel prepare_softmax(PrepareContext& context) {
  if (context.shape(0).num_elements() == 0) return {};
  const std::int64_t classes = context.shape(0)[-1];
  const std::int64_t rows = context.shape(0).num_elements() / classes;
  context.allow_in_place(0, 0);
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    const auto* loops = &kernels::loops_for<T>(kernels::table<kernels::NormalizeKernels>());
    [[maybe_unused]] const auto* row_loops = &kernels::table<kernels::RowKernels>();
    return [=](RunContext& run) {
      const auto normalize_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
        if constexpr (!kLog && std::is_same_v<T, float>) {
          return row_loops->softmax(run.input<T>(0) + (begin * classes), end - begin, classes,
                                    run.output<T>(0) + (begin * classes));
        }
        for (std::int64_t at = begin * classes; at < end * classes; at += classes) {
          if constexpr (kLog) {
            loops->log_softmax(run.input<T>(0) + at, run.output<T>(0) + at, classes);
          } else {
            loops->softmax(run.input<T>(0) + at, run.output<T>(0) + at, classes);
          }
        }
      };
      run.parallel_ranges(rows, softmax_cycles(classes), normalize_rows);
    };
  });
}

double softmax_cost(const SizedContext& context) {
  return kSoftmaxCost * known_elements(context.shape(0));
}

void softmax_gradient(GradientContext& context) {
  context.set(0, softmax_backward(context.output(), context.grad()));
}

void log_softmax_gradient(GradientContext& context) {
  const Output total = ops::reduce_sum(context.grad(), -1, {.keepdims = true});
  const Output probabilities = ops::exp(context.output());
  context.set(0, context.grad() - total * probabilities);
}

bool is_last_axis(const Shape& shape, int axis) {
  if (axis == -1) return true;
  require(shape.has_rank(), "a softmax along axis ", axis, " needs logits of known rank");
  return normalize_axis(axis, shape.rank()) == shape.rank() - 1;
}

// Swaps `axis` with the last, so that a second call undoes the first.
Output swap_with_last_axis(const Output& tensor, int axis) {
  const Shape shape = tensor.shape();
  if (is_last_axis(shape, axis)) return tensor;
  std::vector<std::int32_t> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[normalize_axis(axis, shape.rank())], order.back());
  return ops::transpose(tensor, order);
}

Output add_softmax(const char* type, const Operand& logits, const ops::SoftmaxOptions& options,
                   Location where) {
  if (options.axis == -1) return add_tensor(type, {logits}, {}, options.name, where);
  const Composite composite(type, {logits}, options.name, where);
  const Output swapped = swap_with_last_axis(composite.tensor(logits), options.axis);
  return composite.result(swap_with_last_axis(add_tensor(type, {swapped}), options.axis));
}

}  // namespace

Output softmax_backward(const Output& probabilities, const Output& gradient) {
  return (gradient - ops::reduce_sum(gradient * probabilities, -1, {.keepdims = true})) *
         probabilities;
}

void register_softmax_ops(OpRegistry& registry) {
  registry.add({.name = "Softmax",
                .inputs = {input("T", kFloats)},
                .infer = infer_softmax,
                .prepare = prepare_softmax<false>,
                .cost = softmax_cost,
                .gradient = softmax_gradient,
                .rewrites = {.recognize = recognize_attention}});
  registry.add({.name = "LogSoftmax",
                .inputs = {input("T", kFloats)},
                .infer = infer_softmax,
                .prepare = prepare_softmax<true>,
                .cost = softmax_cost,
                .gradient = log_softmax_gradient});
}

namespace ops {

Output softmax(const Operand& logits, const SoftmaxOptions& options, Location where) {
  return add_softmax("Softmax", logits, options, where);
}

Output log_softmax(const Operand& logits, const SoftmaxOptions& options, Location where) {
  return add_softmax("LogSoftmax", logits, options, where);
}

}  // namespace ops
}  // namespace kiln
