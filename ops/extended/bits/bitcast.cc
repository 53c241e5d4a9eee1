// Bitcast: the same bytes as elements of another dtype.
#include <cstring>

#include "kiln/ops/bitwise.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr DTypeSet kBitcastable = kAllIntegers | kFloats | kNarrowFloats | kComplexes | kQuantized;

void infer_bitcast(InferContext& context) {
  const DType from = context.dtype(0);
  const DType to = context.attrs().get_dtype("type");
  require(kBitcastable.contains(to), "cannot bitcast to ", to);
  Shape shape = context.shape(0);
  if (size_of(from) > size_of(to)) {
    shape = concat_shapes(shape, {static_cast<std::int64_t>(size_of(from) / size_of(to))});
  } else if (size_of(from) < size_of(to) && shape.has_rank()) {
    const auto parts = static_cast<std::int64_t>(size_of(to) / size_of(from));
    require(shape.rank() > 0 && (shape[-1] == parts || shape[-1] == kAny), "Cannot bitcast from ",
            from, " to ", to, ": the last dimension must be ", parts, ", but the shape is ", shape);
    shape = sub_shape(shape, 0, shape.rank() - 1);
  }
  context.add_output(to, shape);
}

Kernel prepare_bitcast(PrepareContext& context) {
  if (size_of(context.output_dtype(0)) <= size_of(context.dtype(0))) return prepare_view(context);
  // The input's address may not be aligned for the larger elements.
  return [bytes = byte_size(context.dtype(0), context.shape(0))](RunContext& run) {
    std::memcpy(run.output(0), run.input(0), bytes);
  };
}

}  // namespace

void register_bitcast_op(OpRegistry& registry) {
  registry.add({.name = "Bitcast",
                .inputs = {input("T", kBitcastable)},
                .attrs = {"type"},
                .infer = infer_bitcast,
                .prepare = prepare_bitcast,
                .cost = cost_of_view,
                .gradient = kNoGradient});
}

namespace ops {

Output bitcast(const Operand& input, DType type, const OpOptions& options, Location where) {
  return add_tensor("Bitcast", {input}, {{"type", type}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
