// CumulativeLogsumexp: log(cumsum(exp(x))), with Cumsum's attributes. No exp(x) is ever formed, so
// nothing overflows.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/special.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/math/axis_view.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kLogAddCycles = 40;

ops::ScanOptions scan_options_of(const Attrs& attrs) {
  return {.exclusive = attrs.get_bool("exclusive"), .reverse = attrs.get_bool("reverse")};
}

void infer_cumulative_logsumexp(InferContext& context) {
  scan_options_of(context.attrs());
  with_rank(context.shape(1), 0, "the axis");
  require_min_rank(context.shape(0), 1, "the input");
  const auto axis = context.int_scalar(1);
  if (axis && context.shape(0).has_rank()) normalize_axis(*axis, context.shape(0).rank());
  infer_like_first_input(context);
}

// log(exp(a) + exp(b)).
double log_add(double a, double b) {
  if (a == b) return a + std::log(2.0);  // Two infinities have no difference.
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

template <class T>
Kernel make_logsumexp_scan(const AxisView& view, bool exclusive, bool reverse) {
  return [view, exclusive, reverse](RunContext& run) {
    const auto scan = [&](std::int64_t slab, std::int64_t first, std::int64_t columns) {
      double totals[AxisView::kBlock];
      std::fill_n(totals, columns, -std::numeric_limits<double>::infinity());
      for (std::int64_t step = 0; step < view.length; ++step) {
        const std::int64_t row = (slab * view.length) + (reverse ? view.length - 1 - step : step);
        const T* in = run.input<T>(0) + (row * view.inner) + first;
        T* out = run.output<T>(0) + (row * view.inner) + first;
        for (std::int64_t i = 0; i < columns; ++i) {
          const double before = totals[i];
          totals[i] = log_add(before, in[i]);
          out[i] = static_cast<T>(exclusive ? before : totals[i]);
        }
      }
    };
    view.for_each_block(run, kLogAddCycles, scan);
  };
}

Kernel prepare_cumulative_logsumexp(PrepareContext& context) {
  if (context.shape(0).num_elements() == 0) return {};
  const ops::ScanOptions options = scan_options_of(context.attrs());
  context.allow_in_place(0, 0);
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() {
    return make_logsumexp_scan<T>(AxisView(context), options.exclusive, options.reverse);
  });
}

// The sum of grad * exp(x - result) over the results that x is part of. It is taken in logarithms
// too, and so apart for the gradient's positive and negative elements.
void differentiate_cumulative_logsumexp(GradientContext& context) {
  ops::ScanOptions backwards = scan_options_of(context.attrs());
  backwards.reverse = !backwards.reverse;
  const auto positive_part = [&](const Output& grad) {
    const Output terms = ops::log(ops::maximum(grad, 0)) - context.output();
    return ops::exp(ops::cumulative_logsumexp(terms, context.input(1), backwards) +
                    context.input(0));
  };
  context.set(0, positive_part(context.grad()) - positive_part(-context.grad()));
}

}  // namespace

void register_cumulative_logsumexp_op(OpRegistry& registry) {
  registry.add({.name = "CumulativeLogsumexp",
                .inputs = {input("T", kFloats), input("Tidx", kIndices).at_plan_time()},
                .attrs = {"exclusive", "reverse"},
                .defaults = {{"exclusive", false}, {"reverse", false}},
                .infer = infer_cumulative_logsumexp,
                .prepare = prepare_cumulative_logsumexp,
                .cost = cost_per_output_element<kLogAddCycles / 2>,
                .gradient = differentiate_cumulative_logsumexp});
}

Output ops::cumulative_logsumexp(const Operand& x, const Operand& axis, const ScanOptions& options,
                                 Location where) {
  return add_tensor("CumulativeLogsumexp", {x, axis},
                    {{"exclusive", options.exclusive}, {"reverse", options.reverse}}, options.name,
                    where);
}

}  // namespace kiln
