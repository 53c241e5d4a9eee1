// Cumsum and Cumprod: running totals along an axis. The Cumsum of [a, b, c] is [a, a+b, a+b+c];
// with `exclusive` it is [0, a, a+b], and with `reverse` it is [a+b+c, b+c, c].
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/scalar_math.h"
#include "ops/math/axis_view.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

ops::ScanOptions options_of(const Attrs& attrs) {
  return {.exclusive = attrs.get_bool("exclusive"), .reverse = attrs.get_bool("reverse")};
}

Attrs attrs_for(const ops::ScanOptions& options) {
  return {{"exclusive", options.exclusive}, {"reverse", options.reverse}};
}

void infer_scan(InferContext& context) {
  options_of(context.attrs());
  with_rank(context.shape(1), 0, "the axis");
  require_min_rank(context.shape(0), 1, "the input");
  const auto axis = context.int_scalar(1);
  if (axis && context.shape(0).has_rank()) normalize_axis(*axis, context.shape(0).rank());
  infer_like_first_input(context);
}

// Runs down `columns` neighbouring columns of `length` rows, which are `stride` elements apart.
template <class Op, class T>
[[gnu::always_inline]] inline void scan_columns(const T* in, T* out, std::int64_t length,
                                                std::int64_t stride, std::int64_t columns,
                                                bool exclusive) {
  T totals[AxisView::kBlock];
  std::fill_n(totals, columns, Op::template identity<T>());
  for (std::int64_t row = 0; row < length; ++row) {
    for (std::int64_t i = 0; i < columns; ++i) {
      const T before = totals[i];
      totals[i] = Op::combine(before, in[(row * stride) + i]);
      out[(row * stride) + i] = exclusive ? before : totals[i];
    }
  }
}

template <class Op, class T>
Kernel make_scan(const AxisView& view, bool exclusive, bool reverse) {
  return [view, exclusive, reverse](RunContext& run) {
    view.for_each_block(run, 3, [&](std::int64_t slab, std::int64_t first, std::int64_t columns) {
      const std::int64_t row = (slab * view.length) + (reverse ? view.length - 1 : 0);
      const T* in = run.input<T>(0) + (row * view.inner) + first;
      T* out = run.output<T>(0) + (row * view.inner) + first;
      const std::int64_t stride = reverse ? -view.inner : view.inner;
      // With a literal 1, the compiler can keep the one running total in a register.
      if (columns == 1) return scan_columns<Op>(in, out, view.length, stride, 1, exclusive);
      scan_columns<Op>(in, out, view.length, stride, columns, exclusive);
    });
  };
}

template <class Op>
Kernel prepare_scan(PrepareContext& context) {
  if (context.shape(0).num_elements() == 0) return {};
  const ops::ScanOptions options = options_of(context.attrs());
  context.allow_in_place(0, 0);
  return dispatch < kNumbers |
         kComplexes > (context.dtype(0), [&]<class T>() {
           return make_scan<Op, T>(AxisView(context), options.exclusive, options.reverse);
         });
}

// For each element, the sum of `terms` over the results that it is part of.
Output sum_backwards(const GradientContext& context, const Output& terms) {
  ops::ScanOptions options = options_of(context.attrs());
  options.reverse = !options.reverse;
  return ops::cumsum(terms, context.input(1), options);
}

void differentiate_cumsum(GradientContext& context) {
  context.set(0, sum_backwards(context, context.grad()));
}

void differentiate_cumprod(GradientContext& context) {
  const Output sums = sum_backwards(context, conjugate(context.output()) * context.grad());
  context.set(0, ops::divide_no_nan(sums, conjugate(context.input(0))));
}

void register_scan(OpRegistry& registry, const char* name, PrepareFn prepare,
                   GradientRule gradient) {
  registry.add(
      {.name = name,
       .inputs = {input("T", kNumbers | kComplexes), input("Tidx", kIndices).at_plan_time()},
       .attrs = {"exclusive", "reverse"},
       .defaults = attrs_for({}),
       .infer = infer_scan,
       .prepare = prepare,
       .gradient = gradient});
}

}  // namespace

void register_scan_ops(OpRegistry& registry) {
  register_scan(registry, "Cumsum", prepare_scan<scalar::Sum>, differentiate_cumsum);
  register_scan(registry, "Cumprod", prepare_scan<scalar::Product>, differentiate_cumprod);
}

namespace ops {

Output cumsum(const Operand& x, const Operand& axis, const ScanOptions& options, Location where) {
  return add_tensor("Cumsum", {x, axis}, attrs_for(options), options.name, where);
}

Output cumprod(const Operand& x, const Operand& axis, const ScanOptions& options, Location where) {
  return add_tensor("Cumprod", {x, axis}, attrs_for(options), options.name, where);
}

}  // namespace ops
}  // namespace kiln
