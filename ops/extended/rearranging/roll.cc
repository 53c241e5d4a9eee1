// Roll. Its shifts and axes are ordinary inputs, so new ones need no new plan.
#include <array>
#include <cstring>

#include "kiln/operators.h"
#include "kiln/ops/rearranging.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/index_view.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

using Shifts = std::array<std::int64_t, kMaxRank>;

void infer_roll(InferContext& context) {
  require_min_rank(context.shape(0), 1, "the input");
  const Shape lists =
      merge_shapes(context.shape(1), context.shape(2), "the shapes of shift and axis");
  require(lists.rank() <= 1, "shift must be a scalar or a 1-D vector, but has shape ", lists);
  context.add_output(context.dtype(0), context.shape(0));
}

// Each dimension's shifts, added up and brought into [0, size).
Shifts total_shifts(const Shape& shape, IndexView shifts, IndexView axes, std::int64_t count) {
  Shifts totals{};
  for (std::int64_t i = 0; i < count; ++i) {
    const int axis = normalize_axis(axes[i], shape.rank());
    if (shape.num_elements() == 0) continue;
    const std::int64_t size = shape[axis];
    totals[axis] = (totals[axis] + (shifts[i] % size) + size) % size;
  }
  return totals;
}

// A row is all from the last shifted axis on. It moves in two pieces.
void roll_rows(const RunContext& run, const Shape& shape, const Shifts& shifts,
               std::int64_t element_bytes) {
  int last = shape.rank() - 1;
  while (last > 0 && shifts[last] == 0) --last;
  const std::int64_t slice_bytes = product_of_dims(shape, last + 1, shape.rank()) * element_bytes;
  const std::int64_t row_bytes = shape[last] * slice_bytes;
  const std::int64_t wrapped = shifts[last] * slice_bytes;
  const auto move_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t row = begin; row < end; ++row) {
      std::int64_t target = 0;
      std::int64_t stride = 1;
      for (int axis = last - 1; axis >= 0; stride *= shape[axis--]) {
        target += ((row / stride) + shifts[axis]) % shape[axis] * stride;
      }
      const std::byte* from = run.input(0) + (row * row_bytes);
      std::byte* to = run.output(0) + (target * row_bytes);
      std::memcpy(to + wrapped, from, row_bytes - wrapped);
      std::memcpy(to, from + (row_bytes - wrapped), wrapped);
    }
  };
  run.parallel_ranges(product_of_dims(shape, 0, last), 50 + (static_cast<double>(row_bytes) / 16),
                      move_rows);
}

Kernel prepare_roll(PrepareContext& context) {
  return [shape = context.shape(0), dtype = context.dtype(0), shift = context.dtype(1),
          axis = context.dtype(2), count = context.shape(1).num_elements()](RunContext& run) {
    const Shifts shifts = total_shifts(shape, {shift, run.input(1)}, {axis, run.input(2)}, count);
    if (shape.num_elements() == 0) return;
    roll_rows(run, shape, shifts, static_cast<std::int64_t>(size_of(dtype)));
  };
}

void roll_gradient(GradientContext& context) {
  context.set(0, ops::roll(context.grad(), -context.input(1), context.input(2)));
}

}  // namespace

void register_roll_op(OpRegistry& registry) {
  registry.add(
      {.name = "Roll",
       .inputs = {input("T", kByteCopyable), input("Tshift", kIndices), input("Taxis", kIndices)},
       .infer = infer_roll,
       .prepare = prepare_roll,
       .gradient = roll_gradient});
}

namespace ops {

Output roll(const Operand& input, const Operand& shift, const Operand& axis,
            const OpOptions& options, Location where) {
  return add_tensor("Roll", {input, shift, axis}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
