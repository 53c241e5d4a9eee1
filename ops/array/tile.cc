// Repeating a tensor: Tile and BroadcastTo.
#include "kiln/ops/array.h"
#include "kiln/ops/reductions.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/array/simplify.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"

namespace kiln {
namespace {

void infer_tile(InferContext& context) {
  const std::int64_t length = vector_length(context, 1, "the multiples");
  const Shape& given = context.shape(0);
  require(!given.has_rank() || length == kAny || length == given.rank(), "there are ", length,
          " multiples for the shape ", given);
  Shape shape = given.has_rank() ? given : shape_of_rank(length);
  const std::optional<PartialInts> multiples = context.partial_ints(1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::optional<std::int64_t> times = multiples ? (*multiples)[axis] : std::nullopt;
    require(times.value_or(0) >= 0, "multiples[", axis, "] must not be negative, but is ",
            times.value_or(0));
    shape.set(axis, times == 0 ? 0 : multiply_dims(shape[axis], times.value_or(kAny)));
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_tile(PrepareContext& context) {
  Grid source(context.shape(0));
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    source.repeat(axis, planned_int(context, 1, axis));
  }
  return CopyList(context).extract(0, source).kernel();
}

// Gives the repeats of each dimension an axis of their own, and sums over those.
void tile_gradient(GradientContext& context) {
  const Output& multiples = context.input(1);
  const Output pairs =
      ops::stack({multiples, shape_as(context.input(0), multiples.dtype())}, {.axis = 1});
  const Output sizes = ops::reshape(pairs, {-1});
  const Output sum =
      ops::reduce_sum(ops::reshape(context.grad(), sizes), ops::range(0, ops::size(sizes), 2));
  context.set(0, reshape_like(sum, context.input(0)));
}

void infer_broadcast_to(InferContext& context) {
  vector_length(context, 1, "the shape");
  const Shape& input = context.shape(0);
  Shape shape = context.shape_from(1);
  if (input.has_rank() && shape.has_rank()) {
    const Shape asked = shape;
    bool fits = input.rank() <= shape.rank();
    for (int axis = -1; fits && axis >= -input.rank(); --axis) {
      if (input[axis] == 1 || input[axis] == kAny) continue;
      fits = shape[axis] == kAny || shape[axis] == input[axis];
      shape.set(axis, input[axis]);
    }
    require(fits, "cannot broadcast the shape ", input, " to ", asked);
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_broadcast_to(PrepareContext& context) {
  const Shape& output = context.output_shape(0);
  Grid source(context.shape(0));
  while (source.rank() < output.rank()) source.repeat(0, 1);
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (source.size(axis) == 1) source.narrow(axis, 0, output[axis], 0);
  }
  return CopyList(context).extract(0, source).kernel();
}

void broadcast_to_gradient(GradientContext& context) {
  context.set(0, unbroadcast(context.grad(), context.input(0)));
}

}  // namespace

void register_tile_ops(OpRegistry& registry) {
  registry.add({.name = "Tile",
                .inputs = {input("T", kByteCopyable), plan_ints("Tmultiples")},
                .infer = infer_tile,
                .prepare = prepare_tile,
                .gradient = tile_gradient,
                .rewrites = {.simplify = drop_if_shape_is_kept}});
  registry.add({.name = "BroadcastTo",
                .inputs = {input("T", kByteCopyable), plan_ints("Tidx")},
                .infer = infer_broadcast_to,
                .prepare = prepare_broadcast_to,
                .gradient = broadcast_to_gradient,
                .rewrites = {.simplify = drop_if_shape_is_kept}});
}

namespace ops {

Output tile(const Operand& input, const Operand& multiples, const OpOptions& options,
            Location where) {
  return add_tensor("Tile", {input, multiples}, {}, options.name, where);
}

Output broadcast_to(const Operand& input, const Operand& shape, const OpOptions& options,
                    Location where) {
  return add_tensor("BroadcastTo", {input, shape}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
